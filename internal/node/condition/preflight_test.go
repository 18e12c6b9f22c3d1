package condition

import (
	"errors"
	"strings"
	"testing"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/runningnode"
	"hyperpack/internal/testkit/treetest"
)

type change func(*runningnode.Node)

func write(name, text string) change { return func(n *runningnode.Node) { n.Write(name, text) } }
func remove(name string) change      { return func(n *runningnode.Node) { n.Delete(name) } }
func uninstall(name string) change   { return func(n *runningnode.Node) { delete(n.Installed, name) } }

func free(dir string, bytes int64) change {
	return func(n *runningnode.Node) { n.Free[dir] = bytes }
}

// ca makes one that is this old.
func ca(name string, age time.Duration) change {
	return func(n *runningnode.Node) {
		n.MakePair(component.PKIDir+"/"+name, "")
		n.Pass(age)
	}
}

func cgroupV1(n *runningnode.Node) {
	n.Delete("/sys/fs/cgroup")
	for _, name := range []string{"cpu", "cpuset", "memory", "pids"} {
		n.Write("/sys/fs/cgroup/"+name+"/tasks", "")
	}
}

func noModules(n *runningnode.Node) {
	n.Installed["modprobe"] = func(machine.Command) (string, error) { return "", errors.New("not found") }
}

func TestEachFaultIsFoundAloneAndIsFatalOnlyWhereNothingCanWork(t *testing.T) {
	const units, kubeadm, day = "KUBE_MODE: units\n", "KUBE_MODE: kubeadm\n", 24 * time.Hour
	swap, noBridge := write("/proc/swaps", "Filename Type\n/swap file\n"), remove("/proc/sys/net/bridge")
	noSocket := remove("/run/containerd/containerd.sock")
	stop := func(n *runningnode.Node) { n.Systemctl("stop", "containerd") }
	for _, each := range []struct {
		want, kubeEnv string
		changes       []change
	}{
		{"", "", nil},
		{"fatal: there is no /etc/hosts", "", []change{remove("/etc/hosts")}},
		{"fatal: version 1", "", []change{cgroupV1}},
		{"fail: version 1", kubeadm, []change{cgroupV1}},
		{"warn: version 1", "KUBELET_ARGS: --fail-cgroupv1=false", []change{cgroupV1}},
		{"fatal: the memory controller", "", []change{write("/sys/fs/cgroup/cgroup.controllers", "cpuset cpu pids")}},
		{"fail: the cpuset controller", "", []change{write("/sys/fs/cgroup/cgroup.controllers", "memory cpu pids")}},

		{"fatal: on, which the kubelet refuses", "", []change{swap}},
		{"", "KUBELET_ARGS: --fail-swap-on=0", []change{swap}},
		{"", "", []change{swap, write(component.KubeletDropInDir+"/swap.conf", "failSwapOn: false\r\n")}},
		{"", "KUBELET_ARGS: --config=/srv/k.yaml", []change{swap, write("/srv/k.yaml", "failSwapOn: false")}},
		{"", "", []change{swap, write("/etc/default/kubelet", `DAEMON_ARGS="--rotate-certificates --fail-swap-on=false"`)}},
		{"", "", []change{swap, write("/etc/systemd/system/kubelet.service.d/a.conf", `Environment=KUBELET_EXTRA_ARGS=--fail-swap-on=False`)}},
		{"fatal: on", "", []change{swap, write("/etc/default/kubelet", `# DAEMON_ARGS=--fail-swap-on=false`)}},
		{"fatal: on", "", []change{swap, write("/proc/7/cmdline", "kubelet\x00--fail-swap-on=false\x00")}},

		{"warn: not loaded: br_netfilter", "", []change{noBridge}},
		{"fatal: the kernel lacks br_netfilter", "", []change{noBridge, noModules}},
		{"fail: the kernel lacks overlay", "", []change{remove("/proc/filesystems"), noModules}},

		{"fatal: /var/lib/hyperkube has 0 MiB", "", []change{free("/var/lib/hyperkube", 0), write("/var/lib/hyperkube/a", "")}},
		{"fatal: /srv/etcd has 100 MiB", "ETCD_DATA_DIR: /srv/etcd", []change{free("/srv", 100*mib), write("/srv/a", "")}},
		{"warn: /var/lib/etcd has 100 MiB", "", []change{free("/var/lib/etcd", 100*mib), write("/var/lib/etcd/member/a", "")}},
		{"", "ETCD_SERVERS: http://192.0.2.1:2379", []change{free("/var/lib/etcd", 0), write("/var/lib/etcd/a", "")}},
		{"warn: /var/lib/containerd has 12288 MiB free, and below 15%", "", []change{free("/var/lib/containerd", 12<<30), write("/var/lib/containerd/a", "")}},
		{"", "KUBELET_ARGS: --eviction-hard=nodefs.available<1Mi", []change{free("/", 1<<30)}},

		{"fatal: images reach containerd through ctr", "", []change{uninstall("ctr")}},
		{"", "", []change{stop, noSocket}},
		{"fatal: containerd.service is masked", "", []change{stop, noSocket, func(n *runningnode.Node) { n.Mask("containerd", true) }}},
		{"fatal: nothing listens at", "", []change{stop, noSocket, uninstall("ctr"), uninstall("containerd"), remove("/usr/lib/systemd/system/containerd.service")}},

		{"fatal: the plugin bridge is not in", "", []change{remove("/usr/lib/cni"), remove("/usr/libexec/hyperkube")}},
		{"", "", []change{remove("/usr/lib/cni")}},
		{"fail: the plugin bridge is not in", "", []change{remove("/usr/lib/cni"), remove("/usr/libexec/hyperkube"), stop}},
		{"", "", []change{remove("/usr/lib/cni/portmap"), write("/srv/cni/portmap", ""), func(n *runningnode.Node) { n.RuntimeConfig.CNI.BinDir = "/srv/cni" }}},
		{"", "", []change{remove("/usr/lib/cni"), write("/etc/cni/net.d/10-a.conflist", `{"name":"a","plugins":[{"type":"calico"}]}`)}},
		{"warn: none is configured", "KUBE_BRIDGE: false", []change{remove("/usr/lib/cni"), uninstall("iptables"), uninstall("nft")}},

		{"fatal: iptables is not installed, and kube-proxy", units, []change{uninstall("iptables")}},
		{"fatal: iptables is not installed, and the bridge", "", []change{uninstall("iptables"), uninstall("nft")}},
		{"fail: iptables is not installed, and the bridge", "", []change{uninstall("iptables")}},
		{"fatal: kube-proxy runs as a unit in nftables mode", units + "KUBE_PROXY_MODE: nftables", []change{uninstall("nft")}},
		{"fail: the host uses the nft back end, but there are Kubernetes rules in legacy", "", []change{func(n *runningnode.Node) {
			n.Installed["iptables-legacy-save"] = fakenode.Prints(":KUBE-SERVICES -")
		}}},

		{"", "", []change{ca("ca", -6*time.Minute)}},
		{"fatal: /etc/kubernetes/pki/ca.crt is not valid until", "", []change{ca("ca", -2*day)}},
		{"fatal: /etc/kubernetes/pki/etcd/ca.crt expired at", "", []change{ca("etcd/ca", 4000*day)}},
		{"fail: /etc/kubernetes/pki/front-proxy-ca.crt expired at", "", []change{ca("front-proxy-ca", 4000*day)}},
		{"warn: /etc/kubernetes/pki/ca.crt expires on", "", []change{ca("ca", 3600*day)}},
		{"", "", []change{ca("old", 4000*day), ca("new", 0), func(n *runningnode.Node) {
			n.Write(component.CAFile, n.Text(component.PKIDir+"/old.crt")+n.Text(component.PKIDir+"/new.crt"))
		}}},
	} {
		n := runningnode.Planned(t, each.kubeEnv)
		for _, change := range each.changes {
			change(n)
		}
		var got string
		s := Subject{Machine: n.Machine, Profile: desired.ProfileFor(&n.Plan.Settings), Plan: n.Plan, Runtime: cri.At(n.Plan.Settings.RuntimeEndpoint)}
		for _, f := range s.Judge(t.Context(), Preflight) {
			if f.Fatal {
				f.Level = "fatal"
			}
			if f.Level != OK {
				if got += string(f.Level) + ": " + f.Detail + "\n"; f.Remedy == "" {
					t.Errorf("%q has no remedy", f.Detail)
				}
			}
		}
		if !strings.HasPrefix(got, each.want) || strings.Count(got, "\n") != min(len(each.want), 1) {
			t.Errorf("with %q, want %q, got %q", each.kubeEnv, each.want, got)
		}
	}
}

func TestSetUpRefusesAContainerdThatIsTooOldForTheRelease(t *testing.T) {
	for version, refused := range map[string]bool{
		"containerd://1.7.24~ds1": true, "containerd://v1.6.20": true,
		"containerd://2.0.0": false, "containerd://v2.3.7": false, "cri-o://1.38.0": false, "containerd://unknown": false, "": false,
	} {
		n := runningnode.Planned(t, "")
		n.RuntimeVersion = version
		s := Subject{
			Machine: n.Machine, Profile: desired.ProfileFor(&n.Plan.Settings), Plan: n.Plan, Runtime: cri.At(n.Plan.Settings.RuntimeEndpoint),
			Slot: &installed.Slot{Description: installtree.Description{Release: treetest.Release("v1.38.0")}},
		}
		failures := s.Judge(t.Context(), Preflight).Failures()
		if len(failures) > 0 != refused || refused && (!failures[0].Fatal || failures[0].Remedy != "upgrade containerd first") {
			t.Errorf("%q gives %+v", version, failures)
		}
	}
}
