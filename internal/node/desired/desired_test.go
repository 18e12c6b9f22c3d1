package desired

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/lib/unitfile"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

// files plans a control plane on the machine, and returns the plan and its files' text.
func files(t *testing.T, n *fakenode.Node, more string) (*render.Plan, map[string]string) {
	t.Helper()
	n.Unpack(treetest.Release(fakenode.Version))
	slot, err := installed.InUse(n.Machine)
	if err != nil {
		t.Fatal(err)
	}
	env, err := kubeenv.Parse("kube-env", []byte("KUBERNETES_MASTER: true\n"+more))
	if err != nil {
		t.Fatal(err)
	}
	plan, err := Plan(t.Context(), n.Machine, slot, env)
	if err != nil {
		t.Fatal(err)
	}
	texts := map[string]string{}
	for _, file := range plan.Files {
		texts[file.Path] = string(file.Data)
	}
	return plan, texts
}

func TestPodsGetAResolverThatTheyCanReach(t *testing.T) {
	const systemd, manager = "/run/systemd/resolve/resolv.conf", "/run/NetworkManager/no-stub-resolv.conf"
	for _, each := range []struct{ own, upstream, want string }{
		{"nameserver 192.0.2.53", systemd, ""},
		{"# was 127.0.0.53\nnameserver 192.0.2.53", systemd, ""},
		{"nameserver 127.0.0.53", systemd, "resolvConf: " + systemd},
		{"nameserver ::1", manager, "resolvConf: " + manager},
		{"nameserver 127.0.0.1", "", ""},
		{"", systemd, "resolvConf: " + systemd},
		{"", "", `resolvConf: ""`},
	} {
		n := fakenode.New(t)
		if n.Delete("/etc/resolv.conf"); each.own != "" {
			n.Write("/etc/resolv.conf", each.own)
		}
		if each.upstream != "" {
			n.Write(each.upstream, "nameserver 192.0.2.54\n")
		}
		_, texts := files(t, n, "")
		if config := texts[component.KubeletConfigFile]; !strings.Contains(config, each.want) || each.want == "" && strings.Contains(config, "resolvConf") {
			t.Errorf("%+v:\n%s", each, config)
		}
	}
	n := fakenode.New(t)
	n.Delete("/etc/resolv.conf")
	if _, texts := files(t, n, "KUBE_MODE: kubeadm"); !strings.Contains(texts[(component.Component{Name: component.Kubelet}).ArgsFile()], "--resolv-conf=") {
		t.Error(texts)
	}
}

func TestServersGetTheProxyAndTheHostsCAs(t *testing.T) {
	const proxy, trusted = "http://me:it's$(a)secret@proxy.test:3128", "/etc/pki/tls/certs/ca-bundle.crt"
	n := fakenode.New(t)
	n.Write(trusted, "")
	plan, texts := files(t, n, "HTTPS_PROXY: "+proxy+"\nhttps_proxy: the twin\nno_proxy: .corp.test, localhost\n")
	want := []string{"HTTPS_PROXY=" + proxy, "NO_PROXY=.corp.test,localhost,127.0.0.1,::1,.svc,.cluster.local,node1,192.0.2.11,10.96.0.0/12,10.244.0.0/16,192.0.2.0/24"}
	if !slices.Equal(plan.ProxyEnvironment(), want) {
		t.Errorf("%q", plan.ProxyEnvironment())
	}

	settings, err := unitfile.ParseEnvironment(texts[component.Component{Name: component.Kubelet}.ArgsFile()])
	if err != nil || len(settings) != 3 || settings[1].Value != proxy {
		t.Errorf("the kubelet's variables: %+v, %v", settings, err)
	}
	var pod corev1.Pod
	if err := yaml.Unmarshal([]byte(texts[(component.Component{Name: component.APIServer}).ManifestFile()]), &pod); err != nil {
		t.Fatal(err)
	}
	container := pod.Spec.Containers[0]
	if !slices.Contains(container.Env, corev1.EnvVar{Name: "HTTPS_PROXY", Value: "http://proxy.test:3128"}) ||
		!strings.Contains(texts[render.ProxyFile], "HTTPS_PROXY="+proxy+"\n") ||
		!slices.Contains(container.Env, corev1.EnvVar{Name: "SSL_CERT_FILE", Value: trusted}) ||
		!slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == trusted && m.ReadOnly }) {
		t.Errorf("%+v\n%+v", container.Env, container.VolumeMounts)
	}
	if etcd := texts[(component.Component{Name: component.Etcd}).ManifestFile()]; strings.Contains(etcd, "PROXY") {
		t.Error(etcd)
	}
}

func TestANodeKeepsItsSiteLocalAddress(t *testing.T) {
	n := fakenode.New(t)
	n.Addresses = n.Addresses[:2]
	n.Addresses[1].IP = netip.MustParseAddr("fec0::7")
	const ranges = "SERVICE_CLUSTER_IP_RANGE: fd00:1::/112\nCLUSTER_IP_RANGE: fd00:2::/56\n"
	if plan, _ := files(t, n, ranges); plan.Settings.NodeIP.IsValid() {
		t.Errorf("a new node takes %s", plan.Settings.NodeIP)
	}
	_, texts := files(t, n, ranges+"NODE_IP: fec0::7\n")
	for path, text := range texts {
		n.Write(path, text)
	}
	if plan, _ := files(t, n, ranges); plan.Settings.NodeIP != n.Addresses[1].IP {
		t.Errorf("a node that had it takes %s", plan.Settings.NodeIP)
	}
}

func TestAMachineWithNoDefaultRouteTakesItsOwnAddress(t *testing.T) {
	n := fakenode.New(t)
	own := n.Addresses[1]
	bridge := own
	bridge.Device, bridge.IP, bridge.Default, own.Default = "docker0", own.IP.Next(), false, false
	advertised := own
	advertised.IP, advertised.Default = netip.MustParseAddr("fec0::5054:ff:fe12:3456"), true
	n.Addresses = append(n.Addresses[:1], advertised, bridge, own)
	if plan, _ := files(t, n, ""); plan.Settings.NodeIP != own.IP {
		t.Error(plan.Settings.NodeIP)
	}
}
