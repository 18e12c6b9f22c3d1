package setup

import (
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakeapi"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

func TestHardeningIsTurnedOnInOneRunAndOffAgain(t *testing.T) {
	for _, mode := range []string{"pods", "units"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			n, env := newNode(t), master+"KUBE_MODE: "+mode+"\n"
			want := func(on bool) {
				t.Helper()
				if n.Exists(render.AdmissionFile) != on || state.ServerFlags(n.Machine, component.APIServer).Has("audit-log-path") != on ||
					strings.Contains(n.Text(component.KubeletConfigFile), "seccompDefault") != on {
					t.Errorf("want %t, after %q", on, n.did)
				}
			}
			n.configure(env)
			want(false)
			n.configure(env + "KUBE_HARDENING: cis\n")
			want(true)
			if info, err := os.Stat(n.Path(component.UnitDir + "/kubelet.service")); err != nil || info.Mode() != 0o600 {
				t.Errorf("the kubelet's unit: %v, %v", info, err)
			}
			if n.configure(env + "KUBE_HARDENING: cis\n"); len(n.did) > 0 {
				t.Errorf("a second run did %q", n.did)
			}
			n.configure(env)
			want(true)
			n.configure(env + "KUBE_HARDENING: none\n")
			want(false)
		})
	}
}

func TestHardeningIsRefusedOverPodsThatCouldNotReturn(t *testing.T) {
	t.Parallel()
	const env = master + "KUBE_HARDENING: cis\n"
	n, release := newNode(t), treetest.Release(fakenode.Version)
	release.Addons = []releaseinfo.Addon{{
		Name: "levels", Manifest: "apiVersion: v1\nkind: Namespace\nmetadata: {name: shop, labels: {" + enforceLabel + ": privileged}}\n",
	}}
	n.Unpack(release)
	n.configure(master)
	n.Cluster.API.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}})
	n.Cluster.API.Serve("/api/v1/namespaces/shop", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("dryRun") != metav1.DryRunAll {
			t.Errorf("%s %s", r.Method, r.URL)
		}
		w.Header().Add("Warning", `299 - "existing pods in namespace \"shop\" violate the new PodSecurity enforce level"`)
		w.Header().Add("Warning", `299 - "web: hostPort"`)
	})
	// As at a boot, the API server answers only after a while.
	failures := 5
	n.Cluster.API.Intercept = func(r fakeapi.Request) error {
		if r.Verb == "list" && r.Resource == "namespaces" && failures > 0 {
			failures--
			return errors.New("connection refused")
		}
		return nil
	}
	if _, err := n.try(env); err == nil || len(n.did) > 0 || !strings.Contains(err.Error(), "shop/web: hostPort") ||
		!strings.Contains(err.Error(), "kubectl label namespace shop "+enforceLabel+"=privileged") {
		t.Errorf("the run did %q, and ended with %v", n.did, err)
	}
	n.configure(env + "KUBE_ADDONS: levels\n")
}
