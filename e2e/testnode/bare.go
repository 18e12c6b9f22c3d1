//go:build e2e

package testnode

// Bare has systemd, and no container runtime, CNI plugin, iptables, nft or ip. curl and busybox are for the tests.
var Bare = System{"systemd", "systemd-sysv", "dbus", "kmod", "curl", "procps", "busybox-static"}

// BareDebian12 is Bare on Debian 12, whose glibc is older than the one that the bundled programs were built for.
var BareDebian12 = System{suitePrefix + "bookworm"}.With(Bare...)

// bundledConfig is for a host that may not lower a process's OOM score.
const bundledConfig = `version = 3

[plugins."io.containerd.cri.v1.runtime"]
  restrict_oom_score_adj = true
`

// FitBundledRuntime gives the runtime that a release carries the setting that a test node needs.
// A system with no containerd has it from the start.
func (n *Node) FitBundledRuntime() {
	n.t.Helper()
	n.WriteFile("/etc/containerd/conf.d/testnode.toml", bundledConfig, 0o644)
}
