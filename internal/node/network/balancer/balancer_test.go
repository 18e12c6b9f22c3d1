package balancer

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/rest"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/host"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/formattest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain until " + what)
		}
	}
}

// cluster is a CA, and the list that its servers give.
type cluster struct {
	t    *testing.T
	ca   []byte
	pair tls.Certificate
	list atomic.Pointer[discoveryv1.EndpointSliceList]
}

func newCluster(t *testing.T, hosts ...string) *cluster {
	n := fakenode.New(t)
	n.MakePair("/ca", "")
	n.MakePair("/server", "/ca", hosts...)
	pair, err := tls.LoadX509KeyPair(n.Path("/server.crt"), n.Path("/server.key"))
	must(t, err)
	return &cluster{t: t, ca: []byte(n.Text("/ca.crt")), pair: pair}
}

func (c *cluster) announce(servers ...*server) {
	var list discoveryv1.EndpointSliceList
	for _, s := range servers {
		at := netip.MustParseAddrPort(s.address)
		list.Items = append(list.Items, discoveryv1.EndpointSlice{
			Ports:     []discoveryv1.EndpointPort{{Port: new(int32(at.Port()))}},
			Endpoints: []discoveryv1.Endpoint{{Addresses: []string{at.Addr().String()}}},
		})
	}
	c.list.Store(&list)
}

// server stands in for an API server, on loopback.
type server struct {
	*httptest.Server
	address         string
	unready, silent atomic.Bool
	revision        atomic.Int64
}

func (c *cluster) start() *server {
	s := &server{}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case s.silent.Load():
			<-r.Context().Done()
		case r.URL.Path == "/readyz" && s.unready.Load():
			http.Error(w, "[+]ping ok\n[-]etcd failed: reason withheld", http.StatusInternalServerError)
		case r.URL.Path == "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices":
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(c.list.Load())
		case r.URL.Path == "/api/v1/namespaces/default/services":
			fmt.Fprintf(w, `{"metadata":{"resourceVersion":"%d"}}`, s.revision.Load())
		case r.URL.Path == "/watch":
			fmt.Fprintln(w, s.address)
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		default:
			_ = json.NewEncoder(w).Encode(s.address)
		}
	}))
	s.TLS = &tls.Config{Certificates: []tls.Certificate{c.pair}}
	s.StartTLS()
	s.address = s.Listener.Addr().String()
	c.t.Cleanup(s.stop)
	return s
}

func (s *server) stop() {
	s.CloseClientConnections()
	s.Close()
}

// worker is a machine with a running balancer.
type worker struct {
	*machine.Machine
	*Balancer
	t       *testing.T
	cluster *cluster
	url     string
	stop    func()
}

func (c *cluster) worker(root, given string) *worker {
	t := c.t
	w := &worker{Machine: host.Machine(root, t.Logf), t: t, cluster: c}
	text, err := kube.Kubeconfig{Server: URL, CA: c.ca, User: "kube-proxy", Token: "any"}.Encode()
	must(t, err)
	_, err = w.WriteFile(component.ProxyKubeconfig, text, 0o600)
	must(t, err)
	w.Balancer, err = New(w.Machine, given, new(net.Dialer).DialContext, Pace{Period: 10 * time.Millisecond, Timeout: 500 * time.Millisecond})
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { w.Balancer.Run(ctx, listener) })
	w.url, w.stop = "https://"+listener.Addr().String(), func() { cancel(); running.Wait() }
	t.Cleanup(w.stop)
	return w
}

// watch opens a lasting request, and returns its server and a channel that is closed at its end.
func (w *worker) watch() (string, chan struct{}) {
	client, err := w.Connect(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAData: w.cluster.ca}})
	must(w.t, err)
	response, err := client.Get(w.url + "/watch") //nolint:bodyclose // The reader below does.
	if err != nil {
		return err.Error(), nil
	}
	var address string
	_, _ = fmt.Fscanln(response.Body, &address)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer response.Body.Close()
		_, _ = io.Copy(io.Discard, response.Body)
	}()
	return address, ended
}

func (w *worker) awaitUsing(s *server) (ended chan struct{}) {
	w.t.Helper()
	until(w.t, "a request reaches "+s.address, func() bool {
		var address string
		address, ended = w.watch()
		return address == s.address
	})
	return ended
}

func (w *worker) awaitSaved(count int) {
	w.t.Helper()
	until(w.t, "the list is saved", func() bool {
		known, _ := state.BalancerFile.Read(w.Machine)
		return len(known.Listed) == count
	})
}

func TestConnectionsLeaveAServerThatIsOfNoUse(t *testing.T) {
	for name, fail := range map[string]func(c *cluster, first, second *server){
		"not ready": func(_ *cluster, first, _ *server) { first.unready.Store(true) },
		"silent":    func(_ *cluster, first, _ *server) { first.silent.Store(true) },
		"removed":   func(c *cluster, _, second *server) { c.announce(second) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, "127.0.0.1")
			first, second := c.start(), c.start()
			c.announce(first)
			w := c.worker(t.TempDir(), first.address)
			ended := w.awaitUsing(first)
			c.announce(first, second)
			w.awaitSaved(2)
			fail(c, first, second)
			select {
			case <-ended:
			case <-time.After(time.Minute):
				t.Fatal("the connection stays open")
			}
			w.awaitUsing(second)
		})
	}
}

func TestARestartRemembersUnlessKubeEnvHasChanged(t *testing.T) {
	t.Parallel()
	c, root := newCluster(t, "127.0.0.1"), t.TempDir()
	first, second, restored := c.start(), c.start(), c.start()
	c.announce(first, second)
	w := c.worker(root, first.address)
	w.awaitSaved(2)
	// The second is down when the worker goes, and is all that is up when it returns.
	c.announce(first)
	w.awaitSaved(1)
	w.stop()
	first.unready.Store(true)
	c.announce(second)
	w = c.worker(root, first.address)
	w.awaitUsing(second)
	w.stop()

	c.announce(restored)
	w = c.worker(root, restored.address)
	if servers := w.pool.servers(); len(servers) != 1 {
		t.Errorf("under a new address it knows %+v", servers)
	}
	w.awaitUsing(restored)
}

func TestKubeEnvsAddressServesWhenTheListIsOfNoUse(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "127.0.0.1")
	front, unnamed, otherCA := c.start(), newCluster(t).start(), newCluster(t, "127.0.0.1").start()
	c.announce(unnamed, otherCA)
	root := t.TempDir()
	_, err := host.Machine(root, nil).WriteFile(state.BalancerFile.Path, []byte("{damaged"), 0o644)
	must(t, err)
	w := c.worker(root, front.address)
	w.awaitSaved(2)
	until(t, "both are refused", func() bool {
		said := w.pool.servers().String()
		return strings.Contains(said, "unknown authority") && strings.Contains(said, "KUBE_BALANCER")
	})
	w.awaitUsing(front)
	if !HasDifferentCA(t.Context(), withCA(t, c), otherCA.address) || HasDifferentCA(t.Context(), withCA(t, c), front.address) {
		t.Error("the CAs are not told apart")
	}
}

func withCA(t *testing.T, c *cluster) *machine.Machine {
	m := host.Machine(t.TempDir(), nil)
	_, err := m.WriteFile(component.CAFile, c.ca, 0o644)
	must(t, err)
	return m
}

func TestTheOnlyServerIsUsedThoughItIsNotReady(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "127.0.0.1")
	only := c.start()
	only.unready.Store(true)
	w := c.worker(t.TempDir(), only.address)
	w.awaitUsing(only)
	answer := func(path string) string {
		recorder := httptest.NewRecorder()
		w.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, path, nil))
		return fmt.Sprint(recorder.Code, " ", recorder.Body)
	}
	until(t, "it says why", func() bool {
		return answer(ReadyPath) == "503 [-]no API server is ready; "+only.address+": etcd failed\n"
	})
	if live, servers := answer(LivePath), answer(serversPath); live != "200 " || !strings.Contains(servers, `"source":"kube-env"`) {
		t.Error(live, servers)
	}
}

type connection struct{ closed bool }

func (c *connection) Close() error {
	c.closed = true
	return nil
}

func TestThePoolDropsOnlyWhatHasABetterPlace(t *testing.T) {
	p := &pool{changed: make(chan struct{}), pick: func(int) int { return 0 }, notef: t.Logf}
	p.know(Known{Given: "front", Listed: []string{"a", "b"}, Former: []string{"old"}})
	want := func(current string, due ...string) {
		t.Helper()
		if got, _ := p.choice(); got != current || !slices.Equal(p.due(false), due) {
			t.Errorf("it uses %q and asks %q; want %q and %q", got, p.due(false), current, due)
		}
	}
	want("", "a", "b", "front", "old")
	for _, step := range []struct {
		server, current string
		due             []string
	}{{"old", "old", []string{"old"}}, {"front", "front", []string{"front"}}, {"b", "b", []string{"b"}}, {"a", "b", []string{"b"}}} {
		p.recordProbe(step.server, nil)
		want(step.current, step.due...)
	}
	if all := p.due(true); !slices.Equal(all, []string{"a", "b"}) {
		t.Errorf("with a listed server ready it asks %q", all)
	}
	var toB connection
	p.attach("b", &toB)
	p.recordProbe("b", io.EOF)
	if want("a", "a", "b"); toB.closed {
		t.Error("one failure dropped a connection")
	}
	p.recordProbe("a", io.EOF)
	p.recordProbe("b", io.EOF)
	if want("", "a", "b", "front", "old"); toB.closed {
		t.Error("a connection was dropped with nowhere to go")
	}
	if p.recordProbe("front", nil); !toB.closed {
		t.Error("a connection stays with a dead server")
	}
}

func TestTheListOutlivesAnEmptyAnswerAndStaysShort(t *testing.T) {
	known := Known{Given: "given"}
	for i := range 2 * maxFormer {
		known = known.with([]string{fmt.Sprint(i)})
	}
	if !reflect.DeepEqual(known.with(nil), known) || len(known.Former) != maxFormer || known.Former[0] != fmt.Sprint(2*maxFormer-2) {
		t.Errorf("%+v", known)
	}
}

func TestFormat1IsReadWhole(t *testing.T) {
	frozen, err := os.ReadFile("testdata/format1.json")
	must(t, err)
	n := fakenode.New(t)
	n.Write("/var/lib/hyperkube/balancer.json", string(frozen))
	known, err := loadKnown(n.Machine, "api.example.test:6443")
	must(t, err)
	formattest.ReadWhole(t, frozen, struct {
		Format int   `json:"format"`
		Data   Known `json:"data"`
	}{1, known})
}

func TestItStopsOnlyWhenNoKubeconfigLeadsToIt(t *testing.T) {
	n := fakenode.New(t)
	for _, each := range []struct {
		file, text string
		want       bool
	}{{"", "server: " + URL, false}, {"", "server: https://192.0.2.11:6443", true}, {".gone", "", true}, {"/unreadable", "", false}} {
		n.Delete(component.ProxyKubeconfig)
		n.Write(component.ProxyKubeconfig+each.file, each.text)
		if Abandoned(n.Machine) != each.want {
			t.Errorf("%+v", each)
		}
	}
	n.Delete(component.ProxyKubeconfig)
	if n.Write(component.KubeletKubeconfig, "server: "+URL); Abandoned(n.Machine) {
		t.Error("the loss of kube-proxy's file cuts the kubelet off")
	}
}
