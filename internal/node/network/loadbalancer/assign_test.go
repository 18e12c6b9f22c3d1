package loadbalancer

import (
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/testkit/fakeapi"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/formattest"
)

// cluster is two nodes' agents and a controller, which take turns.
type cluster struct {
	*testing.T
	api    *fakeapi.Server
	hosts  []*fakenode.Node
	agents []*nodeAgent
	config
}

func newCluster(t *testing.T, ranges string) *cluster {
	c := &cluster{T: t, api: fakeapi.For(t), config: config{on: true}}
	c.ranges, _ = builtin.ParseAddressRanges(ranges)
	for i, name := range []string{"a", "b"} {
		node, host := fakeapi.Node(name, []string{fmt.Sprint("192.0.2.", i+1)}), fakenode.New(t)
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		c.api.Put(node)
		c.hosts = append(c.hosts, host)
		c.agents = append(c.agents, &nodeAgent{
			m: host.Machine, config: config{node: name, ranges: c.ranges}, speaker: newSpeaker(host.Machine, "", nil), lastUsed: map[port]time.Time{},
		})
	}
	return c
}

func service(name string, number int32) *corev1.Service {
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: number}}, IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
	}}
}

func (c *cluster) assign() {
	if _, _, err := (&controller{c.hosts[0].Machine, c.config}).sync(c.Context(), c.api.Client()); err != nil {
		c.Fatal(err)
	}
}

// want runs everyone, and checks a Service's addresses and the words of its condition.
func (c *cluster) want(name, addresses, message string) {
	c.Helper()
	for _, agent := range c.agents {
		if _, _, err := agent.sync(c.Context(), c.api.Client()); err != nil {
			c.Fatal(err)
		}
	}
	c.assign()
	found, said := service(name, 0), ""
	c.api.Get(found)
	if ready := meta.FindStatusCondition(found.Status.Conditions, ReadyCondition); ready != nil {
		said = ready.Message
	}
	if got := fmt.Sprint(addressesOf(found)); got != "["+addresses+"]" || !strings.Contains(said, message) || message == "" && said != "" {
		c.Errorf("%s has %s and says %q; want [%s] and %q", name, got, said, addresses, message)
	}
}

const both = "192.0.2.1 192.0.2.2"

func TestAServiceNeverTakesAPortOfTheHost(t *testing.T) {
	c := newCluster(t, "none")
	c.api.Put(service("web", 80), service("ssh", 22), service("web2", 80), service("pod", 81))
	pod := fakeapi.Pod("x", "proxy", "a")
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 81}}
	c.api.Put(pod)
	c.assign()
	if found := service("web", 0); !c.api.Get(found) || addressesOf(found) != nil {
		t.Errorf("before any node has looked at its ports, the Service has %v", addressesOf(found))
	}
	c.want("web", both, "")
	c.want("ssh", "", "port TCP/22 is reserved for the host")
	c.want("web2", "", "the Service default/web has port TCP/80")
	c.want("pod", "192.0.2.2", "a hostPort of the pod x/proxy")

	c.hosts[1].Write("/proc/net/tcp6", "sl local remote st\n0: "+strings.Repeat("0", 32)+":0050 0:0 0A\n")
	c.want("web", "192.0.2.1", "on b, port TCP/80 is used by a program of the host")
	c.hosts[1].Write("/proc/net/tcp6", "")
	c.want("web", "192.0.2.1", "used by a program")
	c.hosts[1].Pass(stillUsed)
	c.want("web", both, "")

	before := len(c.api.Requests())
	c.want("web", both, "")
	for _, r := range c.api.Requests()[before:] {
		if r.Writes() {
			t.Errorf("with nothing changed: %s %s", r.Verb, r.Path)
		}
	}
	if events := fakeapi.All[corev1.Event](c.api); len(events) != 4 {
		t.Errorf("four problems gave %d events", len(events))
	}
	c.on = false
	c.want("web", "", "")
}

func TestAnotherControllersServiceIsLeftAlone(t *testing.T) {
	c := newCluster(t, "192.0.2.240/30")
	classed, annotated, served, named := service("classed", 1), service("annotated", 1), service("served", 1), service("named", 1)
	classed.Spec.LoadBalancerClass, named.Spec.LoadBalancerClass = new("example.test/other"), new(Class)
	annotated.Annotations = map[string]string{"metallb.io/address-pool": "lan"}
	served.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "192.0.2.240"}}
	c.api.Put(classed, annotated, served, named, service("plain", 1), service("taken", 1))
	c.want("classed", "", "")
	c.want("annotated", "", "")
	c.want("served", "192.0.2.240", "")
	c.want("taken", "192.0.2.243", "")

	patch := `{"status":{"loadBalancer":{"ingress":[{"ip":"203.0.113.1"}]}}}`
	if _, err := c.api.Client().Services("default").Patch(t.Context(), "taken", "application/merge-patch+json", []byte(patch), metav1.PatchOptions{}, "status"); err != nil {
		t.Fatal(err)
	}
	c.want("taken", "203.0.113.1", "")
	c.api.Put(metalLB)
	c.want("plain", "", "")
	c.want("named", "192.0.2.241", "")
}

func TestFloatingAddressesAreStable(t *testing.T) {
	c := newCluster(t, "192.0.2.2, 192.0.2.253-192.0.2.255, 2001:db8::5")
	dual := service("m", 80)
	dual.Spec.IPFamilies = append(dual.Spec.IPFamilies, corev1.IPv6Protocol)
	c.api.Put(dual)
	c.want("m", "192.0.2.253 2001:db8::5", "")
	wants, outside := service("b", 80), service("c", 80)
	wants.Spec.LoadBalancerIP, outside.Spec.LoadBalancerIP = "192.0.2.253", "198.51.100.1"
	c.api.Put(service("a", 22), wants, outside, service("z", 80))
	c.want("m", "192.0.2.253 2001:db8::5", "")
	c.want("a", "192.0.2.254", "")
	c.want("b", "", "the Service default/m has the loadBalancerIP")
	c.want("c", "", "is not in KUBE_LOAD_BALANCER_RANGE")
	c.want("z", "", "no free address")
	c.api.Delete(dual)
	c.want("b", "192.0.2.253", "")

	for _, agent := range c.agents {
		c.want("a", "192.0.2.254", "")
		agent.speaker.trouble[netip.MustParseAddr("192.0.2.254")] = "it cannot"
	}
	c.want("a", "192.0.2.254", "no node holds 192.0.2.254: on a, it cannot")
}

func TestFormat1IsReadWhole(t *testing.T) {
	text, err := os.ReadFile("testdata/format1.json")
	if err != nil {
		t.Fatal(err)
	}
	formattest.ReadWhole(t, text, reportOf(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{reportAnnotation: string(text)}}}))
}

func TestListeningLeavesOutLoopbackAndConnections(t *testing.T) {
	// 7F00007F is on loopback in either byte order.
	const table = "sl local remote st\n0: 7F00007F:0035 0:0 0A\n1: 00000000:0016 0:0 0A\n2: 00000000:1F90 0:0 01\n3: 0:zz 0:0 0A\n"
	if got := fmt.Sprint(listening(table, corev1.ProtocolTCP)); got != "[TCP/22]" {
		t.Error(got)
	}
}
