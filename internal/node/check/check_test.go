package check

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/fstest"

	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/render"
	"hyperpack/internal/testkit/treetest"
)

type texts = map[string]string

// soundMachine has these files and programs' outputs on top of a sound node's. A value of "" removes one.
func soundMachine(t *testing.T, kubeEnv string, changes texts) *Machine {
	all := texts{
		"sys/fs/cgroup/cgroup.controllers": "cpuset cpu io memory pids\n", "proc/swaps": "Filename Type\n", "proc/filesystems": "nodev\toverlay\n",
		"proc/sys/net/bridge/x": "1", "proc/sys/net/netfilter/nf_conntrack_max": "1", "proc/sys/net/ipv4/ip_forward": "1\n",
		"proc/net/route": "eth0 00000000 00000000 0001 0 0 0 00000000 0 0 0\n", "proc/sys/kernel/hostname": "One\n",
		"proc/7/cmdline": "/usr/bin/kubelet\x00", "proc/8/cmdline": "hyperkube\x00proxy\x00--hostname-override=one\x00", "proc/9/cmdline": "/usr/bin/proxy\x00",
		"etc/kubernetes/manifests/a.yaml": pod("a"), "etc/kubernetes/manifests/.a.yaml.swp": "binary",
		"iptables --version": "iptables v1.8.11 (nf_tables)", "iptables-nft-save": ":KUBE-SERVICES -",
	}
	for key, value := range changes {
		all[key] = value
	}
	files := fstest.MapFS{}
	for path, text := range all {
		if text != "" {
			files[path] = &fstest.MapFile{Data: []byte(text)}
		}
	}
	env, err := kubeenv.Parse("kube-env", []byte("KUBERNETES_MASTER: true\n"+kubeEnv))
	if err != nil {
		t.Fatal(err)
	}
	plan, err := render.Node(treetest.Release("v1.37.2"), env, render.Host{Name: "one"})
	if err != nil {
		t.Fatal(err)
	}
	return &Machine{Files: files, Plan: plan, Run: func(_ context.Context, args ...string) (string, error) {
		if output := all[strings.Join(args, " ")]; output != "" {
			return output, nil
		}
		return "", errors.New("not found")
	}}
}

func pod(name string) string { return "kind: Pod\nmetadata: {name: " + name + "}\n" }

func TestEachFaultIsFoundAloneAndHasARemedy(t *testing.T) {
	version1 := texts{"sys/fs/cgroup/cgroup.controllers": "", "sys/fs/cgroup/cpu/x": "1", "sys/fs/cgroup/cpuset/x": "1", "sys/fs/cgroup/memory/x": "1", "sys/fs/cgroup/pids/x": "1"}
	const swapOn, manifests = "Filename Type\n/swap file\n", "etc/kubernetes/manifests/"
	for _, each := range []struct {
		kubeEnv string
		changes texts
		want    string
	}{
		{"", nil, ""},
		{"", version1, "fail: version 1"},
		{"KUBELET_ARGS: --fail-cgroupv1=false", version1, "warn: version 1"},
		{"", texts{"sys/fs/cgroup/cgroup.controllers": "cpuset cpu pids"}, "fail: the memory controller"},
		{"", texts{"proc/swaps": swapOn}, "fail: on, which the kubelet refuses"},
		{"", texts{"proc/swaps": swapOn, "etc/kubernetes/kubelet.conf.d/swap.conf": "failSwapOn: false"}, ""},
		{"", texts{"proc/sys/net/bridge/x": ""}, "fail: the kernel lacks br_netfilter"},
		{"", texts{"proc/filesystems": "ext4", "modprobe --dry-run overlay": "\n"}, "warn: not loaded: overlay"},
		{"", texts{"proc/net/route": ""}, "warn: there is no default route"},
		{"", texts{"proc/sys/net/ipv4/ip_forward": "0"}, "warn: IP forwarding is off"},
		{"", texts{"iptables --version": ""}, "fail: iptables does not run"},
		{"", texts{"iptables --version": "iptables v1.8.11 (legacy)"}, "fail: the host uses the legacy back end, but there are Kubernetes rules in nft"},
		{"KUBE_MODE: units\nKUBE_PROXY_MODE: nftables", nil, "fail: kube-proxy runs as a unit in nftables mode"},
		{"", texts{manifests + "a.yaml.bak": pod("a")}, "fail: a.yaml and a.yaml.bak both hold the pod default/a"},
		{"", texts{manifests + "b.yaml~": pod("b")}, "fail: b.yaml~ looks like a backup"},
		{"KUBE_MODE: units", texts{manifests + "old.yaml": pod("kube-proxy")}, "fail: old.yaml runs kube-proxy, which also runs as a unit"},
		{"", texts{"proc/8/cmdline": "kube-proxy\x00--hostname-override\x00two\x00"}, "fail: the node is one to kube-env but two to kube-proxy"},
		{"", texts{"proc/10/cmdline": "/usr/local/bin/kube-proxy\x00"}, "fail: kube-proxy runs 2 times"},
	} {
		m := soundMachine(t, each.kubeEnv, each.changes)
		var got string
		for _, run := range []func(context.Context) Finding{m.cgroups, m.swap, m.modules, m.routes, m.iptables, m.manifests, m.names} {
			if finding := run(t.Context()); finding.Level != OK {
				if got += string(finding.Level) + ": " + finding.Detail + "\n"; finding.Remedy == "" {
					t.Errorf("%q has no remedy", finding.Detail)
				}
			}
		}
		if !strings.HasPrefix(got, each.want) || strings.Count(got, "\n") != min(len(each.want), 1) {
			t.Errorf("want %q, got %q", each.want, got)
		}
	}
}
