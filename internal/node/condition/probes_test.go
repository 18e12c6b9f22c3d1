package condition

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/corefile"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/traffic"
	"hyperpack/internal/testkit/fakeapi"
	"hyperpack/internal/testkit/runningnode"
)

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

func TestTrafficFailsOnlyIfTheFaultMayBeThisNodes(t *testing.T) {
	good, off := traffic.Result{Node: "good"}, traffic.Result{Node: "off", Skipped: "it is off"}
	closed, theirs := traffic.Result{Node: "closed", Problem: "closed"}, traffic.Result{Node: "theirs", Problem: "theirs", Remote: true}
	for _, each := range []struct {
		want    Level
		results []traffic.Result
	}{
		{"", nil}, {"", []traffic.Result{off}}, {OK, []traffic.Result{off, good}}, {Warn, []traffic.Result{theirs}},
		{Warn, []traffic.Result{closed, good}}, {Fail, []traffic.Result{closed}}, {Fail, []traffic.Result{theirs, off, closed}},
	} {
		if got := judgeTraffic(each.results); got.Level != each.want {
			t.Errorf("%v: %v, want %q", each.results, got, each.want)
		}
	}
}

func TestAKubeletOutOfReachFailsSetUpByHandButNotAtBoot(t *testing.T) {
	n := runningnode.New(t, "")
	n.Cluster.ErrorStatuses["/api/v1/nodes/node1/proxy/healthz"] = http.StatusServiceUnavailable
	wantBlamed(n, "kubelet access")
	s := subjectOf(n)
	wantError(t, s.Await(t.Context(), Ready, time.Hour), "no progress for 30s", "cannot reach the kubelet of node1", "at 192.0.2.11")
	s.Recovering = true
	if err := s.Await(t.Context(), Ready, time.Hour); err != nil || !strings.Contains(n.Said(), "warning: kubelet access") {
		t.Errorf("%v, and said %q", err, n.Said())
	}
}

func TestAnotherKubeletIsNamedUnlessItIsOffOrJoining(t *testing.T) {
	n := runningnode.New(t, "")
	n.Cluster.ErrorStatuses["/api/v1/nodes/w/proxy/healthz"] = http.StatusServiceUnavailable
	ago := func(joined, renewed time.Duration) {
		node := &corev1.Node{ObjectMeta: named("", "w")}
		node.CreationTimestamp = metav1.NewTime(n.Clock.Now().Add(-joined))
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		lease := &coordinationv1.Lease{ObjectMeta: named(corev1.NamespaceNodeLease, "w")}
		lease.Spec.RenewTime = new(metav1.NewMicroTime(n.Clock.Now().Add(-renewed)))
		n.Cluster.API.Put(node, lease)
	}
	ago(time.Second, 0)
	wantBlamed(n)
	ago(time.Hour, 20*time.Second)
	wantBlamed(n)
	ago(time.Hour, 0)
	wantBlamed(n, "other kubelets")
	if err := subjectOf(n).Await(t.Context(), Ready, time.Minute); err != nil || slices.Contains(failing(n, Gate), "other kubelets") {
		t.Errorf("another node's fault fails this one's Ready or gate: %v", err)
	}
}

func withStorage(t *testing.T) *runningnode.Node {
	n := runningnode.New(t, "")
	turnOn(n, builtin.Storage)
	n.Cluster.API.Put(&corev1.Namespace{ObjectMeta: named("", builtin.StorageName)},
		&appsv1.Deployment{ObjectMeta: named(builtin.StorageName, builtin.StorageName), Status: appsv1.DeploymentStatus{ReadyReplicas: 1}},
		&storagev1.StorageClass{ObjectMeta: named("", "local-path"), Provisioner: builtin.Provisioner},
		&corev1.ConfigMap{
			ObjectMeta: named(builtin.StorageName, builtin.StorageName),
			Data:       map[string]string{"helperPod.yaml": "{metadata: {name: helper}, spec: {containers: [{name: helper}]}}"},
		})
	return n
}

func TestAWebhookThatRefusesTheStorageHelperIsNamed(t *testing.T) {
	n := withStorage(t)
	stored := n.Cluster.Paths()
	wantFinding(n, "new volumes", "ok")
	if after := n.Cluster.Paths(); !slices.Equal(after, stored) {
		t.Errorf("the probe left %q", after)
	}
	n.Cluster.API.Put(&admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: named("", "mesh"), Webhooks: []admissionv1.MutatingWebhook{{Name: "inject.mesh.test"}},
	})
	n.Cluster.API.Intercept = func(r fakeapi.Request) error {
		if r.Resource == "pods" && r.Verb == "create" && strings.HasSuffix(r.Header.Get("Impersonate-User"), ":"+builtin.StorageName) {
			return apierrors.NewInternalError(errors.New(`failed calling webhook "inject.mesh.test": connection refused`))
		}
		return nil
	}
	wantBlamed(n, "new volumes")
	wantError(t, subjectOf(n).Judge(t.Context(), Status).Err(), "connection refused", "`kubectl delete mutatingwebhookconfiguration mesh`")
}

func TestAClaimOnWhichTheProvisionerFailedIsAWarning(t *testing.T) {
	n := withStorage(t)
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: named("default", "data")}
	claim.UID, claim.Annotations = "1", map[string]string{"volume.kubernetes.io/storage-provisioner": builtin.Provisioner}
	n.Cluster.API.Put(claim, &corev1.Event{
		ObjectMeta: named("default", "e"), Reason: "ProvisioningFailed", Message: "read-only", InvolvedObject: corev1.ObjectReference{UID: "1"},
	})
	wantFinding(n, "new volumes", "warn: the claim default/data has no volume: read-only")
}

func TestATrialClaimIsRemovedWhetherOrNotItIsBound(t *testing.T) {
	for phase, want := range map[corev1.PersistentVolumeClaimPhase]Level{corev1.ClaimBound: OK, corev1.ClaimPending: Fail} {
		n := withStorage(t)
		n.Cluster.API.Mutate = func(_ fakeapi.Request, object fakeapi.Object) {
			if claim, is := object.(*corev1.PersistentVolumeClaim); is {
				claim.Status.Phase = phase
			}
		}
		s := subjectOf(n)
		s.Thorough = true
		if got, left := probeNewVolumes(t.Context(), &s), fakeapi.All[corev1.PersistentVolumeClaim](n.Cluster.API); got.Level != want || len(left) > 0 {
			t.Errorf("%s: %v, and %d claims are left", phase, got, len(left))
		}
	}
}

// dnsPod is a runtime with CoreDNS's container.
type dnsPod struct {
	machine.Runtime
	exec func(args []string) (string, int, error)
}

func (dnsPod) SystemContainers(context.Context) ([]machine.Container, error) {
	return []machine.Container{{Name: "hyperkube-dns", Running: true, LogPath: "/dns.log"}}, nil
}

func (p dnsPod) Exec(_ context.Context, _ string, args ...string) (string, int, error) {
	return p.exec(args)
}

func TestCoreDNSIsAskedAboutTheConfigMapAsItIsNow(t *testing.T) {
	n := runningnode.New(t, "")
	pod := &dnsPod{n.Runtime(""), func(args []string) (string, int, error) {
		var overlay corefile.Overlay
		if err := json.Unmarshal([]byte(args[len(args)-1]), &overlay); err != nil || overlay[corefile.CustomDir]["a.override"] == "" {
			return "", 0, err
		}
		return corefile.Rejected + "a.override:1 - Unknown directive\n", 1, nil
	}}
	n.Runtime = func(string) machine.Runtime { return pod }
	wantFinding(n, "DNS settings", "ok")
	n.Cluster.API.Put(&corev1.ConfigMap{ObjectMeta: named("kube-system", customDNS), Data: map[string]string{"a.override": "lgo"}})
	wantFinding(n, "DNS settings", "fail: CoreDNS cannot start with the ConfigMap coredns-custom: a.override:1 - Unknown directive")

	// Another image has only its log.
	pod.exec = func([]string) (string, int, error) { return "", 0, errors.New("no such file") }
	const failed = "[INFO] Reloading complete\n[ERROR] plugin/reload: Corefile changed but reload failed: no lgo\n[INFO] a query\n"
	n.Write("/dns.log", failed)
	wantFinding(n, "DNS settings", "fail: CoreDNS cannot start with the ConfigMap coredns-custom: no lgo")
	n.Write("/dns.log", failed+"[INFO] Reloading complete\n")
	wantFinding(n, "DNS settings", "")
}
