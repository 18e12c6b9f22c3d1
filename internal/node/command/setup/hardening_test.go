package setup

import (
	"os"
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/state"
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
