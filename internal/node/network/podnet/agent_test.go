package podnet_test

import (
	"fmt"
	"strings"
	"testing"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/testkit/fakenode"
)

func TestTheAgentWorksOnlyWhereTheBridgeIs(t *testing.T) {
	n := fakenode.New(t)
	want := func(text string) {
		t.Helper()
		if got := fmt.Sprint(podnet.Displaced(n.Machine)); !strings.Contains(got, text) {
			t.Errorf("got %q, want %q", got, text)
		}
	}
	do := func(actions []machine.Action) {
		t.Helper()
		if err := n.Apply(t.Context(), actions...); err != nil {
			t.Fatal(err)
		}
	}
	admit := func(dir string) {
		files, _ := podnet.ReadFiles(n.Machine, dir)
		do(podnet.ReadAgent(n.Machine).Admit(files))
	}
	want("not on the bridge")
	n.Write(podnet.File, "{}")
	want("<nil>")
	n.Write(podnet.ConfigDir+"/10-calico.conflist", `{"plugins":[{"type":"calico"}]}`)
	want("another network, /etc/cni/net.d/10-calico.conflist")
	admit("/srv/cni")
	want("<nil>")
	admit("")
	want("another network")

	admit("/srv/cni")
	n.Write(fakenode.NetworkFile(machine.Routing), "")
	n.Write(fakenode.NetworkFile(machine.Masquerading), "")
	if do(podnet.Teardown(t.Context(), n.Machine)); podnet.ReadAgent(n.Machine) != (podnet.Agent{}) {
		t.Errorf("a teardown left %+v", podnet.ReadAgent(n.Machine))
	}
}
