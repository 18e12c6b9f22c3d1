package setup

import (
	"context"
	"crypto/x509"
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/auth/rotation"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
)

func newJoinedPair(t *testing.T) (control, worker *testNode, env string) {
	control, worker, env = newWorker(t)
	worker.configure(env)
	// Unlike a real kubelet, the fake one goes on using its token. The kubeconfig that set-up puts back has the certificate.
	worker.Delete(component.KubeletKubeconfig)
	worker.configure(env)
	return control, worker, env
}

func (n *testNode) startRotation(targets ...rotation.Target) {
	n.T.Helper()
	ctx := n.T.Context()
	n.check(rotation.Check(ctx, n.Machine, n.admin(), targets))
	_, err := rotation.Start(ctx, n.Machine, n.admin(), targets, n.rotation())
	n.check(err)
	n.givePods(n.rotation().CAs["ca"])
}

// givePods publishes CAs, as the controller manager does.
func (n *testNode) givePods(cas string) {
	n.Cluster.API.Put(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "kube-root-ca.crt"},
		Data:       map[string]string{"ca.crt": cas},
	})
}

func (n *testNode) rotation() *rotation.Rotation {
	r, err := rotation.Read(n.T.Context(), n.admin())
	n.check(err)
	return r
}

// lead is one look of the monitor's loop. etcd holds each Secret with the key of that name.
func (n *testNode) lead(keyName string) error {
	return rotation.ControlPlane{
		Name:    "node1",
		Members: func(context.Context, *machine.Machine) ([]string, error) { return nil, nil },
		StoredSecret: func(context.Context, *machine.Machine, string, string) ([]byte, error) {
			return []byte("k8s:enc:secretbox:v1:" + keyName + ":data"), nil
		},
		AtEnd: func(context.Context, *machine.Machine) error { return nil },
	}.Step(n.T.Context(), n.Machine, n.admin(), n.rotation())
}

// takeStage leads until the stage has ended, and has each node act on what it is told.
func (n *testNode) takeStage(act func()) {
	n.T.Helper()
	r := n.rotation()
	for range 3 {
		if n.check(n.lead("hyperkube-" + r.ID)); n.rotation().Stage != r.Stage {
			return
		}
		act()
	}
	n.T.Fatalf("the stage %s does not end:\n%s", r.Stage, n.Said())
}

// verifies reports whether the first certificate of a text, with the others as its chain, leads to one of these CAs.
func (n *testNode) verifies(text, cas string) bool {
	options := x509.VerifyOptions{
		Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: n.Clock.Now(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	}
	options.Roots.AppendCertsFromPEM([]byte(cas))
	options.Intermediates.AppendCertsFromPEM([]byte(text))
	_, err := pki.Certificates(text)[0].Verify(options)
	return err == nil
}

func wantMutualTrust(t *testing.T, control, worker *testNode, firstCA string) {
	t.Helper()
	server := control.Text(component.PKIDir + "/apiserver.crt")
	for what, works := range map[string]bool{
		"a pod with the first CA, to the API server": control.verifies(server, firstCA),
		"the kubelet, to the API server":             control.verifies(server, string(worker.kubeconfig(component.KubeletKubeconfig).CA)),
		"the API server, to the kubelet":             control.verifies(worker.Text(pki.KubeletCertificate), control.Text(component.CAFile)),
		"the API server, to kube-proxy":              control.verifies(string(worker.kubeconfig(component.ProxyKubeconfig).Cert), control.Text(component.CAFile)),
		"the API server, to the kubelet's server":    control.verifies(worker.Text(pki.KubeletServingCertificate), control.Text(component.CAFile)),
		"the kubelet, to the API server's client":    control.verifies(control.Text(component.PKIDir+"/apiserver-kubelet-client.crt"), worker.Text(component.CAFile)),
		"etcd, to the API server":                    control.verifies(control.Text(component.PKIDir+"/apiserver-etcd-client.crt"), control.Text(component.PKIDir+"/etcd/ca.crt")),
	} {
		if !works {
			t.Errorf("in the stage %s there is no trust from %s", control.rotation().Stage, what)
		}
	}
}

func TestTheReconcilersRotateEveryKeyTwice(t *testing.T) {
	t.Parallel()
	control, worker, env := newJoinedPair(t)
	firstCA := control.Text(component.CAFile)
	for range 2 {
		before, admin := control.Files(), control.kubeconfig(component.AdminKubeconfig)
		control.Write(state.SnapshotDir+"/0123456789ab/db", "old Secrets")
		control.startRotation(rotation.Targets...)
		for control.rotation().UnderWay() {
			control.takeStage(func() {
				for _, n := range []*testNode{control, worker} {
					n.wantRepaired(control.rotation().Stage)
					wantMutualTrust(t, control, worker, firstCA)
				}
			})
			signer, _ := state.ServerFlags(control.Machine, component.ControllerManager).Lookup("cluster-signing-cert-file")
			if certs := pki.Certificates(control.Text(signer)); len(certs) != 1 || !pki.SameKey(certs[0], pki.Certificates(control.Text(component.CAFile))[0]) {
				t.Errorf("the controller manager cannot sign with %s", signer)
			}
		}
		for _, name := range append(component.SharedKeys(), "encryption.yaml") {
			if file := component.PKIDir + "/" + name; before[file] == "" || strings.Contains(control.Text(file), before[file]) {
				t.Errorf("%s still has the old key", name)
			}
		}
		if control.verifies(string(admin.Cert), control.Text(component.CAFile)) || worker.Text(component.CAFile) != control.Text(component.CAFile) {
			t.Error("the old CA is still trusted")
		}
		if cluster, _ := state.ReadCluster(control.Machine); cluster == nil || control.Exists(component.SigningCAFile) {
			t.Error("the cluster's record is lost, or the signer's file is left")
		}
		aside := state.SnapshotDir + "/before-rotation-" + control.rotation().ID
		if control.Text(aside+"/encryption.yaml") == "" || !control.Exists(aside+"/0123456789ab/db") {
			t.Error("a snapshot that needs the old key was not set aside with it")
		}
		if rotation.IsMidway(control.Machine) || rotation.IsMidway(worker.Machine) || strings.Contains(control.Text(state.RotationFile.Path), "PRIVATE") {
			t.Error("a node's record is not finished, or holds a key")
		}
		// Its kube-env still has the token of the first CA.
		worker.configure(env)
		control.wantNothingPending()
		worker.wantNothingPending()
	}
}

func TestSetUpFinishesAStageThatIsCutShortAnywhere(t *testing.T) {
	t.Parallel()
	control, worker, workerEnv := newJoinedPair(t)
	firstCA := control.Text(component.CAFile)
	control.startRotation(rotation.Targets...)
	for control.rotation().UnderWay() {
		control.takeStage(func() {
			for n, env := range map[*testNode]string{control: master, worker: workerEnv} {
				found, err := survey(t.Context(), n.Machine)
				n.check(errors.Join(err, found.takeTurn(t.Context())))
				if pending := found.want.Rotation.Pending; pending != nil {
					// All but the last, which on a control plane is the CA's key.
					for _, file := range pending.Files[:max(len(pending.Files)-1, 0)] {
						n.Write(file.Path, file.Data)
					}
				}
				for number := 1; ; number += 2 {
					n.failAction = number
					if _, err := n.try(env); !errors.Is(err, fakenode.ErrInjected) {
						n.check(err)
						break
					}
				}
				n.failAction = 0
			}
			wantMutualTrust(t, control, worker, firstCA)
		})
	}
	control.wantNothingPending()
	worker.wantNothingPending()
}

func TestARotationRestartsOnlyWhatReadsTheKey(t *testing.T) {
	t.Parallel()
	for target, want := range map[rotation.Target][2]string{
		rotation.SecretsKey:        {"kube-apiserver", ""},
		rotation.ServiceAccountKey: {"kube-apiserver kube-controller-manager kubelet", "kubelet"},
	} {
		control, worker, _ := newJoinedPair(t)
		nodes := []*testNode{control, worker}
		before := []map[string]string{control.instances(), worker.instances()}
		control.startRotation(target)
		for control.rotation().UnderWay() {
			control.takeStage(func() { control.wantRepaired(target); worker.wantRepaired(target) })
		}
		for i, n := range nodes {
			if got := strings.Join(slices.Sorted(slices.Values(n.restartedSince(before[i]))), " "); got != want[i] {
				t.Errorf("%s restarted %q, want %q", target, got, want[i])
			}
		}
	}
}

func TestTheOldKeyStaysWhileASecretNeedsIt(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.configure(master)
	n.startRotation(rotation.SecretsKey)
	for n.rotation().Stage != rotation.Renew {
		n.takeStage(func() { n.wantRepaired("a stage") })
	}
	n.wantRefusal(master+"KUBE_ENCRYPT_SECRETS: false\n", "during a rotation")
	if err, r := n.lead("hyperkube"), n.rotation(); err == nil || r.Stage != rotation.Renew || !strings.Contains(r.Waiting, "still has the old key") {
		t.Errorf("%v: %+v", err, r)
	}
}

func TestARotationEndsOnlyWhenPodsAreNoLongerGivenTheOldCA(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.configure(master)
	old := n.Text(component.CAFile)
	n.startRotation(rotation.CA)
	for n.rotation().Stage != rotation.Drop {
		n.takeStage(func() { n.wantRepaired("a stage") })
	}
	n.check(n.lead(""))
	n.wantRepaired("the last stage")
	fresh := n.Text(component.CAFile)
	n.givePods(fresh + old)
	if err, r := n.lead(""), n.rotation(); err == nil || r.Stage != rotation.Drop || !strings.Contains(r.Waiting, "the old CA") {
		t.Fatalf("%v: %+v", err, r)
	}
	// An operator's own --root-ca-file may hold other CAs.
	n.givePods(fresh + n.Text(component.PKIDir+"/front-proxy-ca.crt"))
	if err, r := n.lead(""), n.rotation(); err != nil || r.UnderWay() {
		t.Errorf("%v: %+v", err, r)
	}
}

func TestARotationIsRefused(t *testing.T) {
	t.Parallel()
	for message, c := range map[string]struct {
		env    string
		target rotation.Target
		before func(*testNode)
		after  func(*testNode)
	}{
		"a CA of your own":          {target: rotation.CA, before: func(n *testNode) { n.MakePair(component.PKIDir+"/ca", "") }},
		"no key for this cluster's": {target: rotation.SecretsKey, env: "KUBE_ENCRYPT_SECRETS: false\n"},
		"your own --service-account-key-file": {
			target: rotation.ServiceAccountKey, env: "KUBE_APISERVER_ARGS: --service-account-key-file=/etc/own.pub\n",
			before: func(n *testNode) { n.Write("/etc/own.pub", "") },
		},
		"resources or providers of your own": {target: rotation.SecretsKey, after: func(n *testNode) {
			n.Write(component.EncryptionFile, strings.Replace(n.Text(component.EncryptionFile), "  - secrets", "  - secrets\n  - configmaps", 1))
		}},
		"an earlier release, are kubeadm's, or have not finished set-up: node1": {target: rotation.CA, after: func(n *testNode) {
			n.check(n.admin().Nodes().Merge(n.T.Context(), "node1", `{"metadata":{"labels":{"`+kube.ReleaseLabel+`":"earlier"}}}`))
		}},
	} {
		n := newNode(t)
		if c.before != nil {
			c.before(n)
		}
		if n.configure(master + c.env); c.after != nil {
			c.after(n)
		}
		if err := rotation.Check(t.Context(), n.Machine, n.admin(), []rotation.Target{c.target}); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("want %q, got %v", message, err)
		}
	}
}

func TestTheReconcilerStartsWhatAKilledRepairHasStopped(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.configure(master)
	n.check(own{Restart: []string{component.Kubelet}}.Do(t.Context(), n.Machine))
	n.systemctl("stop", "kubelet.service")
	if n.wantRepaired("the kubelet"); !slices.Contains(n.Running(), "kubelet.service enabled=true active=true") {
		t.Errorf("only %q run", n.Running())
	}
}
