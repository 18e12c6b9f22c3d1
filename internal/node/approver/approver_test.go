package approver

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509/pkix"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path"
	"slices"
	"strings"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/host"
	"hyperpack/internal/node/kube"
)

var cluster = builtin.Settings{
	ServiceRanges: []netip.Prefix{netip.MustParsePrefix("10.96.0.0/12")}, PodRanges: []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16")},
	Domain: "cluster.local", APIServer: "192.0.2.100:6443",
}

func node(name string, created int64, addresses ...string) corev1.Node {
	n := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Unix(created, 0)}}
	for _, address := range addresses {
		n.Status.Addresses = append(n.Status.Addresses, corev1.NodeAddress{Address: address})
	}
	return n
}

func request(t *testing.T, user, subject string, claims ...string) *certificatesv1.CertificateSigningRequest {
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
	r := &certificatesv1.CertificateSigningRequest{ObjectMeta: metav1.ObjectMeta{Name: strings.Join(claims, "+")}}
	r.Spec.Username, r.Spec.Groups = user, []string{"system:nodes"}
	if r.Spec.Request, err = cert.MakeCSR(key, &pkix.Name{CommonName: subject}, names, ips); err != nil {
		t.Fatal(err)
	}
	return r
}

func TestOnlyANodesOwnNameAndAddressesAreApproved(t *testing.T) {
	const b = "system:node:b"
	for claim, want := range map[string]string{
		"b": "", "b.example.test": "", "192.0.2.2": "", "2001:db8::2": "",
		"192.0.2.3":      "",
		"192.0.2.1":      "also that of the Node a",
		"a":              "not the Node's name",
		"bank.test":      "not the Node's name",
		"10.96.0.1":      "the API server's or a Service's",
		"127.0.0.1":      "the API server's or a Service's",
		"192.0.2.100":    "the API server's or a Service's",
		"b.default.svc":  "the API server's or a Service's",
		"b.svc.any.test": "the API server's or a Service's",
	} {
		// The kubelet has listed whatever it asks for.
		nodes := []corev1.Node{node("a", 1, "a", "192.0.2.1"), node("b", 2, claim), node("c", 3, "192.0.2.3")}
		if err := judge(request(t, b, b, claim), nodes, &cluster); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: want %q, got %v", claim, want, err)
		}
	}
	nodes := []corev1.Node{node("b", 1, "b"), node("kubernetes", 1, "kubernetes")}
	for want, r := range map[string]*certificatesv1.CertificateSigningRequest{
		"not among the Node's": request(t, b, b, "b", "192.0.2.9"),
		"is not a node":        request(t, "mallory", b, "b"),
		"asks in the name of":  request(t, "system:node:c", b, "b"),
		"there is no Node":     request(t, "system:node:c", "system:node:c", "c"),
		"the API server's":     request(t, "system:node:kubernetes", "system:node:kubernetes", "kubernetes"),
	} {
		if err := judge(r, nodes, &cluster); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestRunApprovesTheOneAndExplainsTheOther(t *testing.T) {
	const b = "system:node:b"
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var approved, said []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var answer any = struct{}{}
		switch {
		case r.URL.Query().Has("watch"):
			stop()
		case r.Method == http.MethodPut:
			approved = append(approved, path.Base(path.Dir(r.URL.Path)))
		case r.URL.Path == builtin.SettingsPath:
			objects := builtin.SettingsObjects(cluster)
			answer = objects[len(objects)-1].Body
		case r.URL.Path == requestsPath && r.URL.Query().Get("continue") == "":
			answer = certificatesv1.CertificateSigningRequestList{
				ListMeta: metav1.ListMeta{Continue: "more"}, Items: []certificatesv1.CertificateSigningRequest{*request(t, b, b, "a")},
			}
		case r.URL.Path == requestsPath:
			answer = certificatesv1.CertificateSigningRequestList{Items: []certificatesv1.CertificateSigningRequest{*request(t, b, b, "b")}}
		default:
			answer = corev1.NodeList{Items: []corev1.Node{node("b", 1, "b")}}
		}
		_ = json.NewEncoder(w).Encode(answer)
	}))
	m := host.Machine(t.TempDir(), func(format string, a ...any) { said = append(said, fmt.Sprintf(format, a...)) })
	client, err := kube.New(m, &rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	Run(ctx, m, client)
	server.Close()
	if !slices.Equal(approved, []string{"b"}) || !slices.Contains(said, "not approving a: a is not among the Node's addresses") {
		t.Errorf("approved %q, and said %q", approved, said)
	}
}
