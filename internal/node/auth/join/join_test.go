package join

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/host"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/testkit/fakeapi"
)

var sample = "abcdef.0123456789abcdef." + strings.Repeat("ab", 32)

func TestATokenNeverShowsItsSecret(t *testing.T) {
	token, err := Parse(kubeenv.Secret(" " + strings.ToUpper(sample) + "\n"))
	if err != nil || token.Text() != sample {
		t.Fatal(token.Text(), err)
	}
	_, err = Parse(kubeenv.Secret(sample[:30]))
	if shown := fmt.Sprintf("%v %+v %#v %v", token, token, token, err); err == nil || strings.Contains(shown, "0123456789") {
		t.Error(shown)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) {
		if token, err := Parse(kubeenv.Secret(text)); err == nil && (len(token.Text()) != len(sample) || !strings.Contains(strings.ToLower(text), token.Text())) {
			t.Errorf("%q became %q", text, token.Text())
		}
	})
}

func hashOf(t *testing.T, caPEM []byte) string {
	cas, err := cert.ParseCertsPEM(caPEM)
	if err != nil {
		t.Fatal(err)
	}
	return keyHash(cas[0].RawSubjectPublicKeyInfo)
}

func TestFetchShowsTheTokenOnlyToTheRightCluster(t *testing.T) {
	var sawToken atomic.Bool
	api := fakeapi.For(t)
	api.Intercept = func(r fakeapi.Request) error {
		bearer := r.Header.Get("Authorization")
		if sawToken.Store(sawToken.Load() || bearer != ""); bearer != "" && bearer != "Bearer "+sample[:23] {
			return fakeapi.StatusError(http.StatusUnauthorized)
		}
		return nil
	}
	server := httptest.NewTLSServer(api)
	defer server.Close()
	own := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	other, _, err := cert.GenerateSelfSignedCertKey("other", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	for name, each := range map[string]struct {
		published, pinned []byte
		secret            kubeenv.Secret
		want              string
		showsToken        bool
	}{
		"the right cluster":                   {own, own, "0123456789abcdef", "", true},
		"an expired token":                    {own, own, "xxxxxxxxxxxxxxxx", "token abcdef has expired", true},
		"another cluster":                     {own, other, "0123456789abcdef", "another cluster", false},
		"a server that only relays the CA":    {other, other, "0123456789abcdef", "failed to verify", false},
		"a server that adds its own CA to it": {slices.Concat(other, own), other, "0123456789abcdef", "failed to verify", false},
	} {
		info, _ := kube.Kubeconfig{CA: each.published}.Encode()
		api.Put(&corev1.ConfigMap{ObjectMeta: named(publicNamespace, clusterInfoName), Data: map[string]string{"kubeconfig": string(info), proxiersKey: "true"}})
		sawToken.Store(false)
		got, err := Fetch(t.Context(), host.Machine(t.TempDir(), t.Logf), server.URL, Token{ID: "abcdef", Secret: each.secret, CAHash: hashOf(t, each.pinned)}, "worker")
		if (err == nil) != (each.want == "") || !strings.Contains(fmt.Sprint(err), each.want) || sawToken.Load() != each.showsToken {
			t.Errorf("%s: want %q, got %v; the server saw the token: %t", name, each.want, err, sawToken.Load())
		}
		if err == nil && string(got.Bootstrap.CA) != string(own) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
