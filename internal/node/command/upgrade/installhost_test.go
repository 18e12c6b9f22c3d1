package upgrade

import (
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/testkit/fakenode"
)

func TestAnInstallJudgesTheHostOnlyIfItIsToUseTheBundledRuntime(t *testing.T) {
	const onHosts = "CONTAINER_RUNTIME_ENDPOINT: unix:///run/containerd/containerd.sock"
	for _, each := range []struct {
		stored, given string
		refused       bool
	}{{"", "", true}, {"", "KUBERNETES_MASTER: true", true}, {"", onHosts, false}, {onHosts, "", false}} {
		n := fakenode.New(t)
		runtime := n.UnpackCarrying(fakenode.Version, "v2.3.7").Platforms[0].Runtime
		n.Write(component.KubeEnvFile, each.stored)
		var envFile string
		if each.given != "" {
			n.Write("/given", each.given)
			envFile = n.Path("/given")
		}
		err := checkHostEarly(t.Context(), n.Machine, runtime, envFile)
		if (err != nil) != each.refused || err != nil && !strings.Contains(err.Error(), "no glibc") {
			t.Errorf("%+v: %v", each, err)
		}
		n.FitBundled()
		if err := checkHostEarly(t.Context(), n.Machine, runtime, envFile); err != nil {
			t.Errorf("%+v, on a host that is fit: %v", each, err)
		}
	}
}
