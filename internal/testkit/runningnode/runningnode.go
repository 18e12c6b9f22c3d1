// Package runningnode gives tests of what only looks at a node a fake one that runs, with no set-up.
package runningnode

import (
	"cmp"
	"net/netip"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

// Node is a fake control plane, with its plan and its record.
type Node struct {
	*fakenode.Node
	Plan   *render.Plan
	Record *state.Node
}

// Planned returns a machine that has a release and a control plane's kube-env with these further lines.
func Planned(t testing.TB, lines string) *Node {
	t.Helper()
	n, release, text := &Node{Node: fakenode.New(t)}, treetest.Release(fakenode.Version), "KUBERNETES_MASTER: true\n"+lines
	n.Unpack(release)
	n.Write(component.KubeEnvFile, text)
	env, err := kubeenv.Parse("kube-env", []byte(text))
	n.Must(err)
	n.Plan, err = render.Node(release, env, render.Host{Name: "node1", IP: netip.MustParseAddr("192.0.2.11")})
	n.Must(err)
	return n
}

// New is Planned, with the servers started an hour ago.
func New(t testing.TB, lines string) *Node {
	t.Helper()
	n := Planned(t, lines)
	settings := n.Plan.Settings
	n.Record = &state.Node{
		Tag: fakenode.Version, Kubernetes: fakenode.Version, Mode: settings.Mode, ControlPlane: true, Name: settings.NodeName,
		APIServer: n.Plan.APIServer(), RuntimeEndpoint: settings.RuntimeEndpoint, NoBridge: settings.NoBridge,
	}
	for _, server := range n.Plan.Servers {
		h := server.Health
		n.Record.Servers = append(n.Record.Servers, state.Server{
			Name: server.Name, Unit: server.Unit, Live: h.URL(h.Live), Ready: h.URL(cmp.Or(h.Ready, h.Live)),
		})
	}
	n.Must(n.Record.Write(n.Machine))
	for _, file := range n.Plan.Files {
		n.Write(file.Path, string(file.Data))
	}
	if !n.Exists(component.KubeletConfigFile) {
		n.Write(component.KubeletConfigFile, "")
	}
	for _, name := range []string{component.KubeletKubeconfig, component.AdminKubeconfig} {
		n.Must(clientcmd.WriteToFile(api.Config{
			Clusters: map[string]*api.Cluster{"it": {Server: "https://127.0.0.1:6443"}}, AuthInfos: map[string]*api.AuthInfo{"it": {Token: "any"}},
			Contexts: map[string]*api.Context{"it": {Cluster: "it", AuthInfo: "it"}}, CurrentContext: "it",
		}, n.Path(name)))
	}
	if !settings.NoBridge {
		bridge, err := podnet.Config([]netip.Prefix{netip.MustParsePrefix("10.244.0.0/24")}, 0)
		n.Must(err)
		n.Write(podnet.File, bridge)
	}
	const serving = "/var/lib/kubelet/pki/kubelet-server"
	n.MakePair(serving, "", settings.NodeIP.String())
	n.Write(serving+"-current.pem", n.Text(serving+".crt")+n.Text(serving+".key"))
	n.Write("/proc/sys/net/ipv4/ip_forward", "1\n")
	n.Systemctl(append([]string{"enable", "--now"}, n.Plan.Units()...)...)
	// The kubelet starts the pods at one call, and finds its API server at the next.
	n.Running()
	n.Running()
	n.Pass(time.Hour)
	n.Changes = nil
	return n
}

// Systemctl does what the operator would.
func (n *Node) Systemctl(args ...string) {
	n.T.Helper()
	n.Must(n.Units.Do(n.T.Context(), args...))
}

// Must ends the test on an error.
func (n *Node) Must(err error) {
	n.T.Helper()
	if err != nil {
		n.T.Fatal(err)
	}
}

// StaticPod puts a manifest in kube-system on the node, whose container has these arguments.
func (n *Node) StaticPod(name, arguments string) {
	n.Write(component.ManifestDir+"/"+name+".yaml", "kind: Pod\nmetadata: {namespace: kube-system, name: "+name+"}\n"+
		"spec: {containers: [{command: ["+name+", "+arguments+"]}]}\n")
}
