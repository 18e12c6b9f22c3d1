package ctr

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/testkit/fakenode"
)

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
