package podnet

import (
	_ "embed"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/formattest"
)

var bothFamilies = []netip.Prefix{netip.MustParsePrefix("10.244.1.0/24"), netip.MustParsePrefix("fd00:1::/64")}

func must[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func apply(n *fakenode.Node, actions []machine.Action) { must(0, n.Apply(n.T.Context(), actions...)) }

func TestConfigCoversBothFamilies(t *testing.T) {
	const want = `"mtu":1400,"ipam":{"type":"host-local","ranges":[[{"subnet":"10.244.1.0/24"}],[{"subnet":"fd00:1::/64"}]],` +
		`"routes":[{"dst":"0.0.0.0/0"},{"dst":"::/0"}]}`
	if text := must(Config(bothFamilies, 1400)); !strings.Contains(strings.Join(strings.Fields(text), ""), want) {
		t.Error(text)
	}
}

func TestTheBridgeStepsAsideOnlyForAPodNetwork(t *testing.T) {
	const (
		loopback = `{"type":"loopback"}`
		calico   = `{"name":"k8s","plugins":[{"type":"calico"},{"type":"portmap"}]}`
		podman   = `{"name":"podman","plugins":[{"type":"bridge","bridge":"cni-podman0"}]}`
	)
	type files = map[string]string
	for want, others := range map[string][]files{
		FileName:          {{}, {"99-loopback.conf": loopback}, {"10-calico.conflist.bak": calico, "05-dir.conf/x": ""}, {"nerdctl-bridge.conflist": `{"name":"bridge","nerdctlID":"1","plugins":[{"type":"bridge"}]}`}},
		"87" + fileSuffix: {{"87-podman-bridge.conflist": podman, "99-loopback.conf": loopback}},
		"09" + fileSuffix: {
			{"10-a.conf": " \n"}, {"10-a.conflist": `{"plugins":`}, {"10-a.conf": calico}, {"10-a.conflist": `{"type":"bridge"}`},
			{"10-a.conflist": "\ufeff" + calico}, {"10-a.conflist": `{"name":"x","plugins":[{"type":"loopback"},{"type":"portmap"}]}`},
		},
		"other 10-calico.conflist": {{"10-calico.conflist": calico, "87-podman.conflist": podman}},
		"other weave.json":         {{"weave.json": "{\r\n\"type\":\"weave-net\"}\r\n"}},
		"05-lo.conf, which has only loopback, before /etc/cni/net.d/10-calico": {{"05-lo.conf": loopback, "10-calico.conflist": calico}},
		"00-a.conf, which is empty, before the bridge":                         {{"00-a.conf": ""}},
	} {
		for _, other := range others {
			n := fakenode.New(t)
			n.Write(File, "an older one")
			for name, text := range other {
				n.Write(ConfigDir+"/"+name, text)
			}
			found := must(ReadNodeFiles(n.Machine))
			got := fmt.Sprint(found.Obstacle(true))
			if other := must(Other(n.Machine)); got == "<nil>" && other != "" {
				got = "other " + path.Base(other)
			} else if got == "<nil>" {
				if misplaced := found.Misplaced(); (misplaced == nil) != (want == FileName) {
					t.Errorf("%s: misplaced: %v", want, misplaced)
				}
				apply(n, found.Place("ours"))
				got = strings.Join(n.Glob(ConfigDir+"/*hyperkube*"), " ")
				if again := must(ReadNodeFiles(n.Machine)); len(again.Place("ours")) > 0 || again.Misplaced() != nil || strings.Contains(got, " ") {
					t.Errorf("%v: not settled with %s", other, got)
				}
			}
			if !strings.Contains(got, want) {
				t.Errorf("%q: got %s, want %s", other, got, want)
			}
		}
	}
}

func FuzzFlawOf(f *testing.F) {
	f.Add("a.conflist", `{"plugins":[{"type":"calico"}]}`)
	f.Fuzz(func(t *testing.T, name, text string) {
		if problemOf(name, text) == "" && !strings.HasPrefix(strings.TrimSpace(text), "{") {
			t.Errorf("%q passes for a network", text)
		}
	})
}

func TestPluginsAreCopiedKeptCurrentAndTakenBack(t *testing.T) {
	n := fakenode.New(t)
	converge := func() int {
		actions := must(ReadFolders(n.Machine, "/srv/net.d/", []string{"/opt/cni/bin"})).Plan(true)
		apply(n, actions)
		return len(actions)
	}
	n.Write("/opt/cni/bin/loopback", "theirs")
	if got := must(ReadFolders(n.Machine, ConfigDir, []string{"/opt/cni/bin"})).Plan(false); len(got) > 0 {
		t.Errorf("with another CNI: %v", got)
	}
	if first, second := converge(), converge(); first != 4 || second != 0 || len(n.Glob("/opt/cni/bin/*")) != 4 {
		t.Errorf("%d actions, then %d: %v", first, second, n.Glob("/opt/cni/bin/*"))
	}
	n.Write("/usr/lib/cni/bridge", "newer")
	n.Write("/opt/cni/bin/portmap", "an installer's")
	if converge(); n.Text("/opt/cni/bin/bridge") != "newer" || n.Text("/opt/cni/bin/portmap") != "an installer's" {
		t.Error("the copy was not refreshed, or another's file was")
	}
	apply(n, must(ReadNodeFiles(n.Machine)).Place("ours"))
	if !n.Exists("/srv/net.d/" + FileName) {
		t.Error("the file is not in the runtime's folder")
	}
	n.Write("/sys/class/net/cni0/mtu", "")
	n.Write(LeaseDir+"/10.244.0.2", "")
	apply(n, Teardown(t.Context(), n.Machine))
	left := slices.Concat(n.Glob("/opt/cni/bin/*"), n.Glob("/srv/net.d/*"), n.Glob(LeaseDir), n.Glob(state.CNIFile.Path), n.Changes)
	if want := []string{"/opt/cni/bin/loopback", "/opt/cni/bin/portmap", "delete the device cni0"}; !slices.Equal(left, want) {
		t.Errorf("after a reset: %q", left)
	}
}

func TestTheFirewallIsOpenedAfterOthersRulesAndBeforeALastDrop(t *testing.T) {
	const docker = "-P FORWARD DROP\n-A FORWARD -j DOCKER-USER\n"
	const reject, ours = "-A FORWARD -j REJECT --reject-with icmp-host-prohibited\n", "-A FORWARD -j HYPERKUBE-FORWARD\n"
	for _, each := range []struct {
		program, before, forward string
	}{
		{"iptables", docker, "-A FORWARD -j DOCKER-USER\n" + ours},
		{"ip6tables", docker, "-A FORWARD -j DOCKER-USER\n" + ours},
		{"iptables-legacy", docker, "-A FORWARD -j DOCKER-USER\n" + ours},
		{"iptables", reject, ours + reject},
		{"iptables", reject + ours, ours + reject},
	} {
		n, ctx := fakenode.New(t), t.Context()
		n.InstallIptables("iptables-legacy")
		n.Write("/proc/net/ip_tables_names", "nat\nfilter\n")
		n.Write(File, must(Config(bothFamilies, 0)))
		n.Write(fakenode.FilterTable(each.program), each.before)
		if err := CheckForwarding(ctx, n.Machine); !strings.HasPrefix(fmt.Sprint(err), each.program+" drops") {
			t.Errorf("%+v, closed: %v", each, err)
		}
		apply(n, ReadFirewall(ctx, n.Machine).Open(bothFamilies))
		rules := n.Text(fakenode.FilterTable(each.program))
		pods := bothFamilies[strings.Count(each.program, "6")].String()
		if got := strings.Join(table{rules: strings.Split(rules, "\n")}.in("FORWARD"), "\n") + "\n"; got != each.forward ||
			!strings.Contains(rules, "-s "+pods+" -j ACCEPT") || !strings.Contains(rules, "-d "+pods+" -j ACCEPT") {
			t.Errorf("%+v became:\n%s", each, rules)
		}
		if err, again := CheckForwarding(ctx, n.Machine), ReadFirewall(ctx, n.Machine).Open(bothFamilies); err != nil || len(again) > 0 {
			t.Errorf("%+v, open: %v, %v", each, err, again)
		}
		apply(n, Teardown(ctx, n.Machine))
		if got := n.Text(fakenode.FilterTable(each.program)); got != strings.ReplaceAll(each.before, ours, "") {
			t.Errorf("%+v, after a reset:\n%s", each, got)
		}
	}
}

//go:embed testdata/format1.json
var format1 []byte

func TestFormat1IsReadWhole(t *testing.T) {
	n := fakenode.New(t)
	n.Write("/var/lib/hyperkube/podnet.json", string(format1))
	formattest.ReadWhole(t, format1, struct {
		Format int                `json:"format"`
		Data   state.CNIPlacement `json:"data"`
	}{1, must(state.CNIFile.Read(n.Machine))})
}
