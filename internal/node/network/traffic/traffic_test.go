package traffic

import (
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"hyperpack/internal/node/machine"
)

// What a kernel makes of a closed port or a small MTU is tested in e2e/network.

var loopback = netip.MustParseAddr("127.0.0.1")

func responder(t *testing.T, allowed bool) netip.AddrPort {
	listener, err := Listen(t.Context(), netip.AddrPortFrom(loopback, 0))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go Serve(listener, func(netip.Addr) bool { return allowed }, func() []netip.Addr { return []netip.Addr{loopback} })
	return listener.Addr().(*net.TCPAddr).AddrPort()
}

func TestEachNodeGetsOneResult(t *testing.T) {
	open, closed := responder(t, true), responder(t, false)
	results := Run(t.Context(), []Target{
		{Node: "a", From: loopback, To: open}, {Node: "a", From: loopback, To: open}, {Node: "b", From: loopback, To: closed},
	})
	if len(results) != 2 || results[0] != (Result{Node: "a"}) || results[1].Skipped == "" || results[1].Problem != "" {
		t.Errorf("%+v", results)
	}
}

func TestTheSearchFindsWhatAnswers(t *testing.T) {
	var seen evidence
	at := responder(t, true)
	Target{From: loopback, To: at, Kubelet: at, Tunnel: at, MTU: 1500, Overhead: 50}.searchCause(t.Context(), &seen)
	if !seen.machineIsOn || !seen.datagramPasses || !seen.tunnelRefuses || seen.workingMTU != 1492 {
		t.Errorf("%+v", seen)
	}
}

func TestTheFirstCauseIsNamed(t *testing.T) {
	routes := Target{Node: "b", To: netip.MustParseAddrPort("10.244.1.1:10244"), Uplink: "eth0", MTU: 1500}
	tunnel := routes
	tunnel.Tunnel = netip.MustParseAddrPort("192.0.2.2:8472")
	offload := tunnel
	offload.Offload = true
	for _, c := range []struct {
		target Target
		seen   evidence
		remedy string
		remote bool
	}{
		{tunnel, evidence{stage: complete, workingMTU: 1492}, "", false},
		{tunnel, evidence{}, "", false},
		{tunnel, evidence{stage: greeted, machineIsOn: true}, "", false},
		{tunnel, evidence{stage: notServed, machineIsOn: true}, "", false},
		{tunnel, evidence{machineIsOn: true}, "open UDP port 8472", false},
		{offload, evidence{machineIsOn: true}, "open UDP port 8472", false},
		{routes, evidence{machineIsOn: true}, "KUBE_POD_NETWORK: vxlan", false},
		{tunnel, evidence{stage: greeted, workingMTU: 1400}, "ip link set eth0 mtu 1400", false},
		{offload, evidence{machineIsOn: true, datagramPasses: true}, "KUBE_TUNNEL_OFFLOAD: false", false},
		{tunnel, evidence{machineIsOn: true, datagramPasses: true}, "TCP port 10244", false},
		{tunnel, evidence{machineIsOn: true, tunnelRefuses: true}, "check` on b", true},
		{tunnel, evidence{stage: complete, silentPods: []netip.Addr{loopback}}, "check` on b", true},
	} {
		got := c.target.judge(c.seen)
		if !strings.Contains(got.Remedy, c.remedy) || (got.Problem == "") != (c.remedy == "") || got.Remote != c.remote {
			t.Errorf("%+v gives %+v", c.seen, got)
		}
	}
}

// canned answers every request, with no network.
type canned struct {
	status int
	body   string
}

func (c canned) RoundTrip(*http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	http.Error(answer, c.body, c.status)
	return answer.Result(), nil
}

func TestProbeReadsTheAgentsAnswer(t *testing.T) {
	for answer, want := range map[canned]int{{200, "null"}: 0, {200, `[{"node": "b"}]`}: 1, {404, "[]"}: -1, {200, "<"}: -1} {
		m := &machine.Machine{Connect: func(*rest.Config) (*http.Client, error) { return &http.Client{Transport: answer}, nil }}
		if results, err := Probe(t.Context(), m); (err != nil) != (want < 0) || len(results) != max(want, 0) {
			t.Errorf("%v gives %v, %v", answer, results, err)
		}
	}
}
