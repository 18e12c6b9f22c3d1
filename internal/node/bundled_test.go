package node

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/runtime/cri"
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
			envFile = write(t, []byte(each.given))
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

func TestCtrIsThatOfTheNodesRuntime(t *testing.T) {
	n := fakenode.New(t)
	wantCtr := func(program, variable string) {
		t.Helper()
		if got, variables, err := ctrOf(n.Machine); got != program || !slices.Contains(variables, variable) {
			t.Errorf("%s, %q, %v", got, variables, err)
		}
	}
	wantCtr("ctr", "CONTAINERD_ADDRESS=/run/containerd/containerd.sock")
	n.UnpackCarrying(fakenode.Version, "v2.3.7")
	if _, _, err := ctrOf(n.Machine); err == nil || !strings.Contains(err.Error(), "node configure") {
		t.Errorf("before set-up: %v", err)
	}
	n.Write(cri.Bundled().Ctr(), "")
	wantCtr(filepath.Join(cri.BundledPrograms, "bin/ctr"), "CONTAINERD_ADDRESS=/run/hyperkube/containerd/containerd.sock")
	n.Write(component.KubeEnvFile, "CONTAINER_RUNTIME_ENDPOINT: /run/crio/crio.sock")
	if _, _, err := ctrOf(n.Machine); err == nil || !strings.Contains(err.Error(), "crictl") {
		t.Errorf("on CRI-O: %v", err)
	}
}
