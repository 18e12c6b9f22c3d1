package approver

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/testkit/fakeapi"
	"hyperpack/internal/testkit/fakenode"
)

type signingRequest = certificatesv1.CertificateSigningRequest

var settings = builtin.Settings{
	ServiceRanges: []netip.Prefix{netip.MustParsePrefix("10.96.0.0/12")}, PodRanges: []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16")},
	Domain: "cluster.local", APIServer: "192.0.2.100:6443",
}

func newCluster(nodes ...corev1.Node) *cluster {
	return &cluster{
		settings: settings, nodes: nodes, controlPlanes: []string{"cp"},
		apiNames:  []string{"b.api.test", "*.apis.test", "198.51.100.1", "2001:db8::a"},
		isRemoved: func(_ context.Context, name string) (bool, error) { return name == "removed", nil },
		resolve: func(_ context.Context, name string) ([]string, error) {
			return map[string][]string{"vm.cloud.test": {"203.0.113.7"}, "bank.test": {"198.51.100.9"}}[name], nil
		},
	}
}

func node(name string, created int64, addresses ...string) corev1.Node {
	n := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Unix(created, 0)}}
	for _, address := range addresses {
		n.Status.Addresses = append(n.Status.Addresses, corev1.NodeAddress{Address: address})
	}
	return n
}

func request(t *testing.T, user, subject string, claims ...string) *signingRequest {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	var ips []net.IP
	for _, claim := range claims {
		if ip := net.ParseIP(claim); ip != nil {
			ips = append(ips, ip)
		} else {
			names = append(names, claim)
		}
	}
	r := &signingRequest{ObjectMeta: metav1.ObjectMeta{Name: strings.Join(claims, "+")}}
	r.Spec.Username, r.Spec.Groups, r.Spec.SignerName = user, []string{"system:nodes"}, certificatesv1.KubeletServingSignerName
	if r.Spec.Request, err = cert.MakeCSR(key, &pkix.Name{CommonName: subject}, names, ips); err != nil {
		t.Fatal(err)
	}
	return r
}

func joining(t *testing.T, name string) *signingRequest {
	r := request(t, "system:bootstrap:abcdef", nodeUser+name)
	r.Name, r.Spec.Groups, r.Spec.SignerName = "join-"+name, []string{join.Group(false)}, certificatesv1.KubeAPIServerClientKubeletSignerName
	return r
}

// wantVerdict takes "approved", or "waits" or "denied" and a part of the reason.
func wantVerdict(t *testing.T, what string, refusal error, want string) {
	t.Helper()
	got := "waits"
	if refusal == nil {
		got = "approved"
	} else if errors.As(refusal, &denial{}) {
		got = "denied"
	}
	if verdict, reason, _ := strings.Cut(want, ": "); got != verdict || !strings.Contains(fmt.Sprint(refusal), reason) {
		t.Errorf("%s: want %s, got %s: %v", what, want, got, refusal)
	}
}

func TestOnlyANodesOwnNameAndAddressesAreApproved(t *testing.T) {
	const b, reserved = "system:node:b", "waits: the API server's or a Service's"
	for claim, want := range map[string]string{
		"b": "approved", "b.example.test": "approved", "192.0.2.2": "approved", "2001:db8::2": "approved", "192.0.2.3": "approved",
		// A cloud's public names.
		"ec2-203-0-113-7.compute.cloud.test": "approved", "vm.cloud.test": "approved",
		"ec2-203-0-113-77.compute.cloud.test": "waits: not the Node's name",
		"192.0.2.1":                           "waits: also that of the Node a",
		"192.0.2.4":                           "waits: also that of the Node cp",
		"a":                                   "waits: not the Node's name",
		"bank.test":                           "waits: not the Node's name",
		"b.*.test":                            "waits: not the Node's name",
		"10.96.0.1":                           reserved, "127.0.0.1": reserved, "192.0.2.100": reserved,
		"b.default.svc": reserved, "b.svc.any.test": reserved,
		// EXTRA_SANS.
		"b.api.test": reserved, "B.API.test": reserved, "b.apis.test": reserved, "198.51.100.1": reserved, "2001:db8:0::A": reserved,
	} {
		// The kubelet has listed whatever it asks for.
		c := newCluster(node("a", 1, "a", "192.0.2.1"), node("b", 2, claim, "203.0.113.7"), node("c", 3, "192.0.2.3"), node("cp", 4, "192.0.2.4"))
		wantVerdict(t, claim, c.judgeServing(t.Context(), request(t, b, b, claim)), want)
	}
	c := newCluster(node("b", 1, "b", "b.api.test", "192.0.2.1"), node("kubernetes", 1, "kubernetes"), node("cp", 2, "198.51.100.1", "192.0.2.1"))
	for want, r := range map[string]*signingRequest{
		"denied: not among the Node's": request(t, b, b, "b.api.test", "192.0.2.9"),
		"waits: is not a node":         request(t, "mallory", b, "b"),
		"denied: asks in the name of":  request(t, "system:node:c", b, "b"),
		"waits: there is no Node":      request(t, "system:node:c", "system:node:c", "c"),
		reserved:                       request(t, "system:node:kubernetes", "system:node:kubernetes", "kubernetes"),
		"approved":                     request(t, "system:node:cp", "system:node:cp", "198.51.100.1", "192.0.2.1"),
	} {
		wantVerdict(t, r.Name, c.judgeServing(t.Context(), r), want)
	}
}

func TestATokenGetsNoNameThatIsInUseOrBanned(t *testing.T) {
	ready := node("ready", 1)
	ready.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	c := newCluster(ready, node("down", 1))
	for name, want := range map[string]string{
		"new": "approved", "down": "approved", "ready": "waits: is Ready",
		"cp": "denied: a control plane's", "removed": "denied: token --allow removed", "../cp": "denied: not a node",
	} {
		wantVerdict(t, name, c.judgeJoin(t.Context(), joining(t, name)), want)
	}
}

func TestAControlPlaneApprovesDeniesAndExplains(t *testing.T) {
	const b = "system:node:b"
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	other := node("other", 1)
	other.Labels, other.Annotations = map[string]string{kube.ControlPlaneLabel: ""}, map[string]string{NamesAnnotation: "other,b.api.test"}
	// A worker's word on the API server's names does not count.
	worker := node("b", 1, "b", "b.api.test")
	worker.Annotations = map[string]string{NamesAnnotation: "b"}
	renewal := joining(t, "b")
	renewal.Spec.Groups = []string{"system:nodes"}
	api := fakeapi.For(t, &worker, &other, join.DenyPolicy("removed"),
		request(t, b, b, "192.0.2.9"), request(t, b, b, "b"), request(t, b, b, "b.api.test"), renewal,
		joining(t, "own"), joining(t, "other"), joining(t, "member"), joining(t, "removed"), joining(t, "new"))
	for _, object := range builtin.SettingsObjects(settings) {
		api.Put(object.Body)
	}
	api.PageSize, api.Intercept = 3, func(r fakeapi.Request) error {
		if r.Verb == "watch" {
			stop()
		}
		return nil
	}
	n := fakenode.New(t)
	admin, _ := kube.Kubeconfig{Server: "https://api.test", User: "admin"}.Encode()
	n.Write(component.AdminKubeconfig, string(admin))
	n.Connect = api.Connect
	own := &ControlPlane{Name: "own", Members: func(context.Context, *machine.Machine) ([]string, error) { return []string{"member"}, nil }}
	own.Keep(ctx, n.Machine)
	verdicts, said := map[string]certificatesv1.RequestConditionType{}, n.Notes
	for _, decided := range fakeapi.All[signingRequest](api) {
		if len(decided.Status.Conditions) > 0 {
			verdicts[decided.Name] = decided.Status.Conditions[0].Type
		}
	}
	want := map[string]certificatesv1.RequestConditionType{
		"192.0.2.9": "Denied", "b": "Approved", "join-own": "Denied", "join-other": "Denied", "join-removed": "Denied", "join-new": "Approved",
		"join-member": "Denied",
	}
	if !maps.Equal(verdicts, want) || !slices.Contains(said, `not approving b.api.test for `+b+`: "b.api.test" is the API server's or a Service's`) {
		t.Errorf("decided %v, and said %q", verdicts, said)
	}
}
