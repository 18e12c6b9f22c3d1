package fakenode

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
)

// Version is what the fake servers report unless a test says otherwise.
const Version = "v1.37.2"

// SystemNamespace is the path of the one object that an API server makes for itself.
const SystemNamespace = "/api/v1/namespaces/kube-system"

const kubeletCertificate = "/var/lib/kubelet/pki/kubelet-client-current.pem"

// runs reports whether a server is up, as a unit or as a static pod.
func (n *Node) runs(name string) bool {
	_, crashes := n.Crashes[name]
	return !crashes && (n.unit(name).active || slices.ContainsFunc(n.pods, func(p *pod) bool { return p.name == name }))
}

// flag returns a flag's value in a server's generated file, in either form.
func (n *Node) flag(server, name string) string {
	text := n.Text(component.ArgsDir+"/"+server+".env") + n.Text(component.ManifestDir+"/"+server+".yaml")
	_, value, _ := strings.Cut(text, "--"+name+"=")
	return value[:max(strings.IndexAny(value, " \n'\"\\"), 0)]
}

// simulate does what the running servers would have done by now.
func (n *Node) simulate() {
	for name, lasts := range n.CrashesWhile {
		if !lasts() {
			delete(n.Crashes, name)
		}
	}
	n.simulateContainerd()
	if n.runs(component.Kubelet) && n.runtimeRuns() && n.Exists(component.KubeletConfigFile) {
		name := cmp.Or(n.flag(component.Kubelet, "hostname-override"), strings.TrimSpace(n.Text("/proc/sys/kernel/hostname")))
		n.syncStaticPods(name)
		defer n.register(name)
	}
	if n.runs(component.APIServer) {
		n.Cluster.host = n
		if n.Cluster.objects[SystemNamespace] == nil {
			n.Cluster.Put(SystemNamespace, corev1.Namespace{ObjectMeta: metav1.ObjectMeta{UID: "first-uid"}})
		}
	}
	if dir := n.flag(component.Etcd, "data-dir"); dir != "" && n.runs(component.Etcd) && !n.Exists(dir+"/member") {
		n.Write(dir+"/member/snap/db", "")
	}
}

func (n *Node) syncStaticPods(node string) {
	var wanted []*pod
	for _, file := range n.Glob(component.ManifestDir + "/*.yaml") {
		text := n.Text(file)
		if i := slices.IndexFunc(n.pods, func(p *pod) bool { return p.manifest == text }); i >= 0 {
			wanted = append(wanted, n.pods[i])
			continue
		}
		var parsed corev1.Pod
		if yaml.Unmarshal([]byte(text), &parsed) != nil {
			continue
		}
		n.serial++
		wanted = append(wanted, &pod{name: parsed.Name, manifest: text, started: n.now, Pod: machine.Pod{
			ID: strconv.Itoa(n.serial), Namespace: parsed.Namespace, Name: parsed.Name + "-" + node,
			Labels: parsed.Labels, Static: true, Running: true,
		}})
	}
	n.pods = wanted
}

// register bootstraps a worker's kubelet if need be, and keeps its Node up to date.
func (n *Node) register(name string) {
	if !n.Cluster.up() {
		return
	}
	if !n.Exists(component.KubeletKubeconfig) {
		config, err := clientcmd.LoadFromFile(n.Path(component.BootstrapKubeconfig))
		if err != nil {
			return
		}
		cert, key := n.Cluster.host.issue(component.PKIDir+"/ca", "system:node:"+name, nil)
		n.Write(kubeletCertificate, cert+key)
		n.must(clientcmd.WriteToFile(*config, n.Path(component.KubeletKubeconfig)))
	}
	var node corev1.Node
	if !n.Cluster.Get("/api/v1/nodes/"+name, &node) {
		node.Name, node.Spec.PodCIDRs = name, []string{"10.244." + strconv.Itoa(n.Cluster.count("/api/v1/nodes/")) + ".0/24"}
	}
	ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue}
	if len(n.Glob("/etc/cni/net.d/*")) == 0 {
		ready.Status, ready.Message = corev1.ConditionFalse, "cni plugin not initialized"
	}
	node.Status = corev1.NodeStatus{
		Conditions: []corev1.NodeCondition{ready},
		Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: n.Addresses[len(n.Addresses)-1].IP.String()}},
		NodeInfo:   corev1.NodeSystemInfo{KubeletVersion: n.KubeletVersion, MachineID: strings.TrimSpace(n.Text("/etc/machine-id"))},
	}
	n.Cluster.Put("/api/v1/nodes/"+name, node)
	n.simulateBuiltins(name)
}
