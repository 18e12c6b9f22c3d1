package agent

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/knftables"

	"hyperpack/internal/node/network/netfilter"
	"hyperpack/internal/node/network/netroute"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/network/traffic"
	"hyperpack/internal/testkit/fakeapi"
	"hyperpack/internal/testkit/fakenetlink"
)

// world is the node a, in a cluster with the node b.
type world struct {
	*testing.T
	*Agent
	api    *fakeapi.Server
	root   string
	kernel *fakenetlink.Kernel
	tables map[string]*knftables.Fake
	ended  sync.Map
	// sweeps counts the times that stray connections were ended. damaged passes on how the kernel tells of a flush.
	sweeps    atomic.Int32
	guarded   atomic.Bool
	listening atomic.Value
	damaged   chan func()
}

var (
	nodeA = fakeapi.Node("a", []string{"192.0.2.1"}, "10.244.0.0/24")
	nodeB = fakeapi.Node("b", []string{"192.0.2.2"}, "10.244.1.0/24")
	owner = &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "agent"}}
)

const bridgeSysctl = "/proc/sys/net/bridge/bridge-nf-call-iptables"

func start(t *testing.T, edit func(*Options, *System, *rest.Config)) *world {
	w := &world{T: t, api: fakeapi.For(t, nodeA, nodeB, owner), root: t.TempDir(), kernel: fakenetlink.New("192.0.2.1/24")}
	w.tables, w.damaged = map[string]*knftables.Fake{}, make(chan func(), 1)
	for _, name := range netfilter.Tables {
		w.tables[name] = knftables.NewFake(netfilter.FamilyOf(name), name)
	}
	w.write("/proc/sys/net/ipv4/ip_forward", "1\n")
	w.write(bridgeSysctl, "1\n")
	w.write(podnet.ResultDirs[0]+"/.keep", "")
	server := httptest.NewServer(w.api)
	options := Options{Node: "a", Policy: true, DaemonSet: "agent", Period: time.Hour, Cluster: netroute.Cluster{
		Mode: netroute.Routes, PodRanges: []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16")},
	}}
	system := System{
		Root: w.root, Notef: t.Logf, Displaced: func() error { return nil }, Kernel: w.kernel, RemoveTable: w.removeTable,
		OpenTable: func(name string) (knftables.Interface, error) { return w.tables[name], nil },
		Guard: func(string) (func(), error) {
			w.guarded.Store(true)
			return func() { w.guarded.Store(false) }, nil
		},
		Watch: func(_ context.Context, routes, rules func()) error {
			w.damaged <- func() { routes(); rules() }
			return nil
		},
		Inspect: func(name string) netfilter.Inspector {
			return func(last netfilter.Snapshot) (netfilter.Snapshot, error) {
				if sum := uint64(crc32.ChecksumIEEE([]byte(w.tables[name].Dump()))); sum != last.Sum {
					return netfilter.Snapshot{Generation: last.Generation + 1, Sum: sum}, nil
				}
				return last, nil
			}
		},
		Listen: func(ctx context.Context, address netip.AddrPort) (net.Listener, error) {
			w.listening.Store(address.String())
			return traffic.Listen(ctx, netip.MustParseAddrPort("127.0.0.1:0"))
		},
		EndFlows: func(_ []netip.Prefix, which netlink.CustomConntrackFilter) error {
			if addresses, ok := which.(flowsOf); ok {
				w.ended.Store(addresses[0].String(), true)
			} else {
				w.sweeps.Add(1)
			}
			return nil
		},
	}
	api := &rest.Config{Host: server.URL}
	if edit != nil {
		edit(&options, &system, api)
	}
	var err error
	w.Agent, err = New(options, system, api)
	w.must(err)
	var running sync.WaitGroup
	running.Go(func() { w.Agent.Run(t.Context()) })
	t.Cleanup(func() { running.Wait(); server.Close() })
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) write(name, text string) {
	w.must(os.MkdirAll(filepath.Dir(w.root+name), 0o755))
	w.must(os.WriteFile(w.root+name, []byte(text), 0o644))
}

func (w *world) removeTable(name string) error {
	tx := w.tables[name].NewTransaction()
	tx.Add(&knftables.Table{})
	tx.Delete(&knftables.Table{})
	return w.tables[name].Run(context.Background(), tx)
}

// state is all that can be seen of the agent from outside.
func (w *world) state() string {
	text := w.kernel.String() + "\n" + w.tables[netfilter.Filter].Dump() + w.tables[netfilter.NAT].Dump() +
		w.tables[netfilter.Ports].Dump() + fmt.Sprintln("guarded", w.guarded.Load(), "sweeps", w.sweeps.Load(), "listening", w.listening.Load())
	for _, path := range []string{"/live", "/ready", "/ready/network", "/ready/policy"} {
		answer := httptest.NewRecorder()
		w.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
		text += fmt.Sprintln(path, answer.Code, answer.Body)
	}
	text += fmt.Sprintln("offers", w.openPods(netip.MustParsePrefix("10.244.0.0/24")))
	w.ended.Range(func(address, _ any) bool { text += fmt.Sprintln("ended", address); return true })
	return text
}

// await waits until the state has each text, and lacks each that follows a "!".
func (w *world) await(texts ...string) {
	w.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(2 * time.Millisecond) {
		state, right := w.state(), true
		for _, text := range texts {
			text, unwanted := strings.CutPrefix(text, "!")
			right = right && strings.Contains(state, text) != unwanted
		}
		if right {
			return
		} else if time.Now().After(deadline) {
			w.Fatalf("want %q, have:\n%s", texts, state)
		}
	}
}

func TestItFollowsTheClusterWithNoPeriodicLook(t *testing.T) {
	w := start(t, nil)
	w.await("/ready 200 routes: 1 to other nodes' pods, by routes", "/ready/policy 200", "route 10.244.1.0/24", "masquerade")
	w.api.Delete(nodeB)
	w.await("!route 10.244.1.0/24")

	client := fakeapi.Pod("x", "client", "b", "10.244.1.2")
	server := fakeapi.Pod("x", "server", "a")
	w.api.Put(fakeapi.AllowOnly("x", "server", "client"), server, client)
	w.await("ingress drop")
	// The runtime's files tell of the address that the API does not have yet.
	w.write(podnet.LeaseDir+"/10.244.0.2", "abc123\r\neth0")
	w.write(podnet.ResultDirs[0]+"/hyperkube-abc123-eth0", `{"cniArgs": [["K8S_POD_NAMESPACE", "x"], ["K8S_POD_NAME", "server"]]}`)
	w.await("10.244.0.2 : goto", "{ 10.244.1.2 }", "!ended")
	client.Labels = nil
	w.api.Put(client)
	w.await("!10.244.1.2")
	w.api.Delete(server)
	w.await("ended 10.244.0.2", "!10.244.0.2 : goto")

	w.api.Put(nodeB)
	w.await("route 10.244.1.0/24")
	w.api.Delete(owner)
	w.await("/ready 503", "DaemonSet agent is gone", "!route 10.244.1.0/24", "!ingress", "masquerade", "guarded false", "!hyperkube-ports")
}

func TestItFixesAndSaysWhatItCannot(t *testing.T) {
	w := start(t, func(o *Options, _ *System, _ *rest.Config) { o.Period = 5 * time.Millisecond })
	w.await("/ready 200")
	w.must(errors.Join(w.removeTable(netfilter.NAT), netroute.Apply(w.kernel, netroute.Wanted{})))
	w.await("route 10.244.1.0/24", "masquerade")

	w.write(bridgeSysctl, "0\n")
	w.await("/live 200", "/ready 503", "/ready/network 200", "/ready/policy 503 rules: NetworkPolicy is not enforced")
	w.write(bridgeSysctl, "1\n")
	w.write("/proc/sys/net/ipv4/ip_forward", "0\n")
	w.await("/ready/network 503 routes: pods reach nothing", "/ready/policy 200")
	w.must(w.kernel.LinkAdd(&netlink.Dummy{LinkAttrs: netlink.LinkAttrs{Name: "kube-ipvs0"}}))
	w.await("/ready/policy 503 rules: kube-proxy's ipvs mode")

	for i := range 9 {
		w.api.Put(fakeapi.Node(fmt.Sprint("far", i), []string{"198.51.100.1"}, fmt.Sprintf("10.244.1%d.0/24", i)))
	}
	w.await("pods of far0", "!pods of far5", "and 5 more")
	w.api.Put(fakeapi.Node("a", nil, "10.244.0.0/24"))
	w.await("a has no address")
	w.api.Put(fakeapi.Node("a", nil))
	w.await("a has no pod range")
}

func TestWhyItIsNotReady(t *testing.T) {
	for want, edit := range map[string]func(*Options, *System, *rest.Config){
		"/ready 503 cannot read the cluster from the API server": func(_ *Options, _ *System, api *rest.Config) {
			server := httptest.NewServer(http.NotFoundHandler())
			t.Cleanup(server.Close)
			api.Host = server.URL
		},
		"/ready/policy 503 rules: nothing is masqueraded and no policy is enforced": func(_ *Options, s *System, _ *rest.Config) {
			s.OpenTable = func(string) (knftables.Interface, error) { return nil, errors.ErrUnsupported }
		},
		"/ready/policy 503 rules: another CNI": func(_ *Options, s *System, _ *rest.Config) {
			s.Displaced = func() error { return errors.New("another CNI") }
		},
		"/ready 503 routes: the cluster has no Node c":                 func(o *Options, _ *System, _ *rest.Config) { o.Node = "c" },
		"/ready/policy 503 this node's agent was started without":      func(o *Options, _ *System, _ *rest.Config) { o.Policy = false },
		"/ready/network 503 this node's agent was started with --netw": func(o *Options, _ *System, _ *rest.Config) { o.Mode = netroute.None },
	} {
		t.Run(want, func(t *testing.T) { start(t, edit).await(want) })
	}
}

const cachedResult = `{"result": {"interfaces": [{"name": "cni0", "mac": "02:00:00:00:00:01"},
	{"name": "veth0a1b", "mac": "02:00:00:00:00:02"}, {"name": "eth0", "mac": "02:00:00:00:00:03", "sandbox": "/run/netns/a"}]}}`

func TestAFlushIsFixedWithNoPeriodicLook(t *testing.T) {
	w := start(t, nil)
	w.await("/ready 200", "guarded true sweeps 1")
	for _, name := range netfilter.Tables {
		w.must(w.removeTable(name))
	}
	w.must(netroute.Apply(w.kernel, netroute.Wanted{}))
	(<-w.damaged)()
	w.await("route 10.244.1.0/24", "masquerade", "pass-guard", "hyperkube-ports", "guarded true sweeps 2")
}

func TestAddressesAreTiedWhereEitherRuntimeNotesThem(t *testing.T) {
	for _, dir := range podnet.ResultDirs {
		w := start(t, func(o *Options, _ *System, _ *rest.Config) { o.Policy = false })
		w.await("/ready 200")
		w.write(podnet.LeaseDir+"/10.244.0.2", "abc123\r\neth0")
		w.write(dir+"/hyperkube-abc123-eth0", cachedResult)
		w.await("port-veth0a1b ether saddr != 02:00:00:00:00:03 drop", "port-veth0a1b ip saddr 10.244.0.2 ", "taken-4 { 10.244.0.2 }")
		w.must(os.Remove(w.root + dir + "/hyperkube-abc123-eth0"))
		w.await("!veth0a1b", "!10.244.0.2")
	}
}

func TestAKernelWithoutTheBridgeFamilyStillCarriesPods(t *testing.T) {
	w := start(t, func(_ *Options, s *System, _ *rest.Config) {
		open := s.OpenTable
		s.OpenTable = func(name string) (knftables.Interface, error) {
			if name == netfilter.Ports {
				return nil, errors.ErrUnsupported
			}
			return open(name)
		}
	})
	w.write(podnet.LeaseDir+"/10.244.0.2", "abc123\r\neth0")
	w.write(podnet.ResultDirs[0]+"/hyperkube-abc123-eth0", cachedResult)
	w.api.Put(fakeapi.Pod("x", "server", "a", "10.244.0.2"), fakeapi.AllowOnly("x", "server", "client"))
	w.await("/ready 200", "addresses are not tied", "10.244.0.2 : goto", "!taken-4 { 10.244.0.2 }")
}

func TestTheResponderFollowsTheRangeAndOffersOnlyOpenPods(t *testing.T) {
	w := start(t, nil)
	w.must(w.kernel.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "veth0a1b"}}))
	w.write(podnet.LeaseDir+"/10.244.0.2", "abc123\r\neth0")
	w.write(podnet.ResultDirs[0]+"/hyperkube-abc123-eth0", cachedResult)
	w.api.Put(fakeapi.Pod("x", "server", "a", "10.244.0.2"))
	w.await("listening 10.244.0.1:10244", "offers [10.244.0.2]")
	w.api.Put(fakeapi.AllowOnly("x", "server", "client"))
	w.await("offers []")
	if !w.isGateway(netip.MustParseAddr("10.244.1.1")) || w.isGateway(netip.MustParseAddr("10.244.1.2")) {
		t.Error("it must answer nodes, and no pod")
	}
	w.api.Put(fakeapi.Node("a", []string{"192.0.2.1"}, "10.244.7.0/24"))
	w.await("listening 10.244.7.1:10244")
}

func TestWhichNodesAreProbed(t *testing.T) {
	var nodes []*netroute.Node
	for _, name := range "lkjihgfedcba" {
		nodes = append(nodes, &netroute.Node{Name: string(name), AnswersProbes: name != 'k'})
	}
	var names string
	for _, node := range probed(&netroute.Node{Name: "h"}, nodes) {
		names += node.Name
	}
	if names != "ijlabcde" {
		t.Error(names)
	}
}

func TestWhichConnectionsAreStray(t *testing.T) {
	strays := strayFlows{
		nodeRanges: []netip.Prefix{netip.MustParsePrefix("10.244.0.0/24")}, host: []netip.Addr{netip.MustParseAddr("192.0.2.1")},
		clusterRanges: []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16")},
	}
	// Each has the source and the destination as sent, and then as the other end sees them.
	for flow, want := range map[string][2]bool{
		"10.244.0.2 192.0.2.9 10.244.0.2 192.0.2.9":   {true, true},
		"10.244.0.2 10.96.0.9 10.244.0.2 192.0.2.9":   {true, true},
		"10.244.0.2 192.0.2.9 192.0.2.1 192.0.2.9":    {false, false},
		"10.244.0.2 10.96.0.1 10.244.0.2 192.0.2.1":   {false, false},
		"10.244.0.2 10.96.0.9 10.244.0.2 10.244.0.3":  {false, false},
		"10.244.1.2 10.244.0.3 10.244.1.2 10.244.0.3": {false, true},
		"192.0.2.9 10.244.0.3 192.0.2.9 10.244.0.3":   {false, true},
		"192.0.2.9 192.0.2.8 192.0.2.9 192.0.2.8":     {false, false},
	} {
		ends := strings.Fields(flow)
		entry := &netlink.ConntrackFlow{
			Forward: netlink.IPTuple{SrcIP: net.ParseIP(ends[0]), DstIP: net.ParseIP(ends[1])},
			Reverse: netlink.IPTuple{SrcIP: net.ParseIP(ends[3]), DstIP: net.ParseIP(ends[2])},
		}
		for i := range want {
			if strays.unfiltered = i == 1; strays.MatchConntrackFlow(entry) != want[i] {
				t.Errorf("%s, unfiltered %t: want %t", flow, strays.unfiltered, want[i])
			}
		}
	}
}
