//go:build e2e

// Package network tests the agent against the real kernel, nft and CNI plugins, in namespaces that it makes. The API
// server is a stand-in, and a pod is a bare namespace. The test's own binary is `hyperkube node`, so only the benchmark
// of a large cluster, which has the real API server, needs a release.
package network

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/testkit/fakeapi"
)

const program = "/usr/local/bin/hyperkube-node"

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == filepath.Base(program) {
		node.Main()
	}
	m.Run()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// lab is two dual-stack hosts on one cable, with no default route, which know the same cluster.
type lab struct {
	api interface {
		Put(...fakeapi.Object)
		Delete(...fakeapi.Object)
	}
	hosts []*host
}

func newLab(t testing.TB) *lab {
	standIn := fakeapi.For(t)
	l := &lab{api: standIn, hosts: []*host{newHost(t, "a"), newHost(t, "b")}}
	l.hosts[0].shell("ip link add eth0 type veth peer name eth0 netns " + l.hosts[1].pid)
	for i, h := range l.hosts {
		h.addresses = []netip.Addr{netip.MustParseAddr(fmt.Sprint("192.0.2.", i+1)), netip.MustParseAddr(fmt.Sprint("2001:db8::", i+1))}
		h.ranges = []netip.Prefix{
			netip.MustParsePrefix(fmt.Sprintf("10.128.%d.0/24", i)), netip.MustParsePrefix(fmt.Sprintf("fd00:0:0:%d::/64", i)),
		}
		h.object = fakeapi.Node(h.name, h.texts(), h.ranges[0].String(), h.ranges[1].String())
		h.useServer("http://127.0.0.1:6443")
		h.write(podnet.File, "{}")
		h.write(podnet.ResultDirs[0]+"/.keep", "")
		h.shell(fmt.Sprintf(`sysctl net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 net.ipv4.conf.all.rp_filter=1 \
				net.ipv6.conf.default.accept_dad=0 net.ipv6.conf.eth0.accept_dad=0 \
				net.bridge.bridge-nf-call-iptables=1 net.bridge.bridge-nf-call-ip6tables=1
			ip link set lo up; ip link set eth0 up; ip address add %s/24 dev eth0; ip address add %s/64 dev eth0`,
			h.addresses[0], h.addresses[1]))
		listener := h.listen("127.0.0.1:6443")
		go func() { _ = http.Serve(listener, standIn) }()
		t.Cleanup(h.stop)
	}
	return l
}

func (h *host) useServer(url string) {
	h.write("/root/kubeconfig", `{"clusters": [{"name": "c", "cluster": {"server": "`+url+`", "insecure-skip-tls-verify": true}}],
		"users": [{"name": "c", "user": {"token": "lab"}}],
		"contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}], "current-context": "c"}`)
}

// start runs, or runs anew, the agent of each of these hosts with its pod's one capability, and waits until it is ready.
func (l *lab) start(flags string, hosts ...*host) {
	for _, h := range hosts {
		l.api.Put(h.object)
		h.stop()
		h.agent = h.command(append([]string{"setpriv", "--bounding-set=-all,+net_admin", "--inh-caps=-all",
			program, "agent", "--kubeconfig=/root/kubeconfig", "--node=" + h.name,
			"--pod-ranges=10.128.0.0/9,fd00::/48", "--service-ranges=10.96.0.0/12,fd01::/112"}, strings.Fields(flags)...)...)
		if test, ok := h.t.(*testing.T); ok {
			h.agent.Stderr = test.Output()
		}
		must(h.t, h.agent.Start())
	}
	for _, h := range hosts {
		h.awaitAnswer("status 200")
	}
}

func (h *host) stop() {
	if h.agent != nil {
		must(h.t, h.agent.Process.Signal(syscall.SIGTERM))
		must(h.t, h.agent.Wait())
		h.agent = nil
	}
}

// awaitAnswer waits for the agent's readiness to hold this text.
func (h *host) awaitAnswer(text string) {
	h.t.Helper()
	h.await(text, "curl --silent --write-out 'status %{http_code}' http://"+builtin.AgentAddress+"/ready")
}

// addPod has the real plugin wire a namespace up, by the product's configuration.
func (h *host) addPod(name string, config func([]netip.Prefix, int) (string, error), mtu int) *place {
	text, err := config(h.ranges, mtu)
	must(h.t, err)
	var list struct{ Plugins []map[string]any }
	must(h.t, json.Unmarshal([]byte(text), &list))
	list.Plugins[0]["name"], list.Plugins[0]["cniVersion"] = filepath.Base(podnet.LeaseDir), "1.0.0"
	bridge, err := json.Marshal(list.Plugins[0])
	must(h.t, err)
	h.shell(fmt.Sprintf("ip netns add %[1]s; ip -n %[1]s link set lo up", name))
	plugin := h.command("env", "CNI_COMMAND=ADD", "CNI_CONTAINERID="+name, "CNI_NETNS=/run/netns/"+name,
		"CNI_IFNAME=eth0", "CNI_PATH=/usr/lib/cni", "/usr/lib/cni/bridge")
	plugin.Stdin = strings.NewReader(string(bridge))
	output, err := plugin.Output()
	var result struct {
		IPs []struct{ Address netip.Prefix }
	}
	if err != nil || json.Unmarshal(output, &result) != nil || len(result.IPs) != 2 {
		h.t.Fatalf("the bridge plugin: %v\n%s", err, output)
	}
	// A runtime's CNI library keeps the result.
	h.write("/var/lib/cni/results/hyperkube-"+name+"-eth0", `{"result": `+string(output)+`}`)
	return &place{h.t, name, h.path("/run/netns/" + name), []netip.Addr{result.IPs[0].Address.Addr(), result.IPs[1].Address.Addr()}}
}

func (h *host) podWithMTU(name string, mtu int) *place {
	return h.addPod(name, podnet.ConfigWithAgent, mtu)
}

// pod fits either tunnel.
func (h *host) pod(name string) *place { return h.podWithMTU(name, 1430) }

// swapFamilies makes IPv6 the first family of each Node, and so that of the tunnel.
func (l *lab) swapFamilies() {
	for _, h := range l.hosts {
		slices.Reverse(h.object.Status.Addresses)
		l.api.Put(h.object)
	}
}
