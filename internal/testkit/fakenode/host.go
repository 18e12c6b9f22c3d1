package fakenode

import (
	"strings"

	"hyperpack/internal/model/render"
	"hyperpack/internal/node/machine"
)

// furnish gives the machine what a Debian host that is fit to be a node has.
func (n *Node) furnish() {
	for name, text := range map[string]string{
		"/etc/hosts":           "127.0.0.1 localhost\n",
		"/etc/resolv.conf":     "nameserver 192.0.2.53\n",
		"/lib/modules/.keep":   "",
		"/proc/filesystems":    "nodev\toverlay\n",
		"/proc/net/route":      "Iface\tDestination\neth0\t00000000\t010200C0\t0003\t0\t0\t0\t00000000\t0\t0\t0\n",
		"/proc/self/mountinfo": "22 1 254:0 / / rw - ext4 /dev/vda rw\n",
		"/proc/swaps":          "Filename Type Size Used Priority\n",
		"/proc/sys/net/bridge/bridge-nf-call-iptables": "0\n",
		"/proc/sys/net/ipv4/ip_forward":                "0\n",
		"/proc/sys/net/netfilter/nf_conntrack_max":     "65536\n",
		"/run/containerd/containerd.sock":              "",
		"/sys/fs/cgroup/cgroup.controllers":            "cpuset cpu io memory pids\n",
		unitDir + runtimeUnit:                          "",
	} {
		n.Write(name, text)
	}
	for _, plugin := range []string{"bridge", "host-local", "loopback", "portmap"} {
		n.Write("/usr/lib/cni/"+plugin, "")
	}
	n.units[runtimeUnit] = &unit{enabled: true, active: true}
	n.installContainerd()
	n.InstallIptables("iptables")
	n.InstallIptables("ip6tables")
	n.Installed["nft"] = Prints("nftables v1.1.3\n")
	n.Installed["modprobe"] = func(command machine.Command) (string, error) {
		if len(command.Args) == 2 {
			n.Write("/sys/module/"+command.Args[1]+"/refcnt", "1\n")
		}
		return "", nil
	}
	n.Installed["systemd-sysctl"] = func(machine.Command) (string, error) {
		for line := range strings.Lines(n.Text(render.SysctlFile)) {
			if name, value, sets := strings.Cut(line, " = "); sets {
				if !strings.Contains(name, "/") {
					name = strings.ReplaceAll(name, ".", "/")
				}
				n.Write("/proc/sys/"+name, value)
			}
		}
		return "", nil
	}
}
