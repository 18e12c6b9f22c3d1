package condition

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/runningnode"
)

// found returns each finding as a line, by its check.
func found(t *testing.T, m *machine.Machine) map[string]string {
	t.Helper()
	findings, err := Judge(t.Context(), m, Check)
	if err != nil {
		t.Fatal(err)
	}
	lines := map[string]string{}
	for _, f := range findings {
		if lines[f.Check] = string(f.Level) + ": " + f.Detail + " -> " + f.Remedy; (f.Level == OK) != (f.Remedy == "") {
			t.Errorf("a remedy goes with a fault: %v", f)
		}
	}
	return lines
}

func wantNoFailure(n *runningnode.Node) {
	n.T.Helper()
	findings, err := Judge(n.T.Context(), n.Machine, Check)
	n.Must(cmp.Or(err, findings.Err()))
}

func TestEachFaultIsFoundAlone(t *testing.T) {
	type node = *runningnode.Node
	const appArmor = "/sys/module/apparmor/parameters/enabled"
	const podsLetIn = "-P INPUT DROP\n-N HYPERKUBE-INPUT\n-A INPUT -j HYPERKUBE-INPUT\n-A HYPERKUBE-INPUT -i cni0 -j ACCEPT\n"
	address := func(device, prefix string) func(node) {
		// The fake kubelet takes the last for its Node.
		return func(n node) {
			n.AddAddress(device, prefix)
			n.Addresses = append(n.Addresses, n.Addresses[len(n.Addresses)-2])
		}
	}
	rules := func(text string) func(node) { return write(fakenode.FilterTable("iptables"), text) }
	manifest := func(file, name string) func(node) {
		return write(component.ManifestDir+"/"+file, "kind: Pod\nmetadata: {namespace: kube-system, name: "+name+"}\n")
	}
	for _, each := range []struct {
		check, want, kubeEnv string
		change               func(node)
	}{
		{"kube-env", "fail: ", "", write(component.KubeEnvFile, "KUBE_MODE: unit")},
		{"kube-env", "warn: there is none", "", func(n node) { n.Delete(component.KubeEnvFile) }},
		{"routes", "warn: there is no default route", "", write("/proc/net/route", "")},
		{"forwarding", "fail: IP forwarding is off", "", write("/proc/sys/net/ipv4/ip_forward", "0")},
		{"forwarding", "fail: iptables drops forwarded packets", "", rules("-P FORWARD DROP\n")},
		{"firewall", "fail: iptables drops incoming packets, so no pod reaches this node; the firewall closes 6443/tcp", "", rules("-P INPUT DROP\n")},
		{"firewall", "warn: the firewall closes 6443/tcp (the API server), 10250/tcp (the kubelet)", "", rules(podsLetIn)},
		{"firewall", "ok", "", rules(podsLetIn + "-A INPUT -s 192.0.2.0/24 -j ACCEPT\n")},
		{"ranges", "warn: the cluster's range 10.244.0.0/16 overlaps this machine's network 10.244.0.0/23 on eth1", "",
			address("eth1", "10.244.1.7/23")},
		{"ranges", "ok", "", address("cni0", "10.244.0.1/24")},
		{"AppArmor", "warn: the kernel has AppArmor, but /sbin/apparmor_parser is missing", "", write(appArmor, "Y\n")},
		{"AppArmor", "ok", "", func(n node) { n.Write(appArmor, "Y\n"); n.Write("/sbin/apparmor_parser", "") }},
		{"resolver", "warn: /etc/resolv.conf is missing", "", func(n node) { n.Delete("/etc/resolv.conf") }},
		{"resolver", "warn: /etc/resolv.conf names no nameserver", "", write("/etc/resolv.conf", "nameserver 127.0.0.1\n")},
		{"resolver", "ok: 192.0.2.8, from /srv/pods", "", func(n node) {
			n.Write("/srv/pods", "nameserver 192.0.2.8\r\n")
			n.Write("/etc/default/kubelet", "DAEMON_ARGS=--resolv-conf=/srv/pods")
		}},
		{"resolver", "ok: 192.0.2.9", "", func(n node) {
			n.Write("/etc/resolv.conf", "nameserver 127.0.0.53\n")
			n.Write("/run/systemd/resolve/resolv.conf", "nameserver 192.0.2.9\n")
		}},
		{"CNI", "fail: the runtime takes /etc/cni/net.d/10-lo.conf", "", write("/etc/cni/net.d/10-lo.conf", `{"type":"loopback"}`)},
		{"CNI", "fail: the runtime would take /etc/cni/net.d/0.conf", "", write("/etc/cni/net.d/0.conf", "")},
		{"CNI", "fail: the runtime looks for the plugin bridge in /opt/cni/bin", "", func(n node) { n.RuntimeConfig.CNI.BinDir = "/opt/cni/bin" }},
		{"manifests", "fail: etcd.yaml and etcd.yaml.bak both hold the pod kube-system/etcd", "", manifest("etcd.yaml.bak", "etcd")},
		{"manifests", "fail: b.yaml~ looks like a backup", "", manifest("b.yaml~", "b")},
		{"manifests", "fail: notes is not a Pod", "", write(component.ManifestDir+"/notes", "hello")},
		{"manifests", "ok: 6 static pods; not from kube-env: b.yaml", "", manifest("b.yaml", "b")},
		{"manifests", "fail: old.yaml runs kube-proxy, which also runs as a unit", "KUBE_MODE: units", manifest("old.yaml", "kube-proxy")},
		{"names", "fail: the node is node1 to kube-env but two to kube-proxy", "", write("/proc/8/cmdline", "kube-proxy\x00--hostname-override\x00two\x00")},
		{"names", "fail: kubelet runs 2 times", "", func(n node) {
			n.Write("/proc/8/cmdline", "/usr/bin/kubelet\x00")
			n.Write("/proc/9/cmdline", "hyperkube\x00kubelet\x00")
		}},
		{"certificates", "warn: /etc/kubernetes/pki/apiserver.crt expires", "", func(n node) {
			n.MakePair(component.PKIDir+"/ca", "")
			n.MakePair(component.PKIDir+"/apiserver", component.PKIDir+"/ca")
			n.Pass(350 * 24 * time.Hour)
		}},
		{"crash loops", "fail: kube-scheduler keeps exiting: Error: no -> correct", "", func(n node) { n.Crashes[component.Scheduler] = "Error: no" }},
	} {
		n := runningnode.New(t, each.kubeEnv)
		n.Write(appArmor, "N\n")
		before := found(t, n.Machine)
		each.change(n)
		after := found(t, n.Machine)
		if !strings.HasPrefix(before[each.check], "ok") && before[each.check] != "" || !strings.HasPrefix(after[each.check], each.want) {
			t.Errorf("%s: want %q, got %q, and before %q", each.check, each.want, after[each.check], before[each.check])
		}
		for name, line := range after {
			if name != each.check && !strings.HasPrefix(line, "ok") && line != before[name] {
				t.Errorf("%q also gives %s: %s", each.want, name, line)
			}
		}
		if len(n.Changes) > 0 {
			t.Errorf("check did %q", n.Changes)
		}
	}
}

func TestNoRemedyIsToRunWhatHasJustFailed(t *testing.T) {
	n := runningnode.New(t, "")
	n.Write("/proc/sys/net/ipv4/ip_forward", "0")
	if line := found(t, n.Machine)["forwarding"]; !strings.Contains(line, "-> "+configure) {
		t.Error(line)
	}
	n.Must(state.Outcome{Phase: state.Failed, Message: "the cause"}.Publish(n.Machine, fakenode.Version))
	n.Crashes["containerd"] = "containerd: failed to load TOML"
	lines := found(t, n.Machine)
	for _, line := range lines {
		if strings.Contains(line, "-> "+configure) || strings.Contains(line, "systemctl restart") {
			t.Error(line)
		}
	}
	if !strings.Contains(lines["set-up"], "the cause") || !strings.Contains(lines["crash loops"], "failed to load TOML") {
		t.Error(lines)
	}
}

func TestABareMachineOnlyLacksARelease(t *testing.T) {
	n := &runningnode.Node{Node: fakenode.New(t)}
	wantNoFailure(n)
	wantFinding(n, "kube-env", "warn: no release")
}

func TestANodeThatCannotBePlannedIsJudgedInEachMode(t *testing.T) {
	for _, mode := range []string{"pods", "units", "kubeadm"} {
		n := runningnode.New(t, "KUBE_MODE: "+mode)
		n.Write(component.KubeEnvFile, "KUBE_MODE: unit")
		if lines := found(t, n.Machine); !strings.HasPrefix(lines["kube-env"], "fail: ") || !strings.HasPrefix(lines["disk space"], "ok: ") {
			t.Errorf("%s: %q", mode, lines)
		}
	}
}
