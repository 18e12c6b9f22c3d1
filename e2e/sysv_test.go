//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
)

// etcdSettings is no shell script, and has each kind of quoting, to show that the init script reads it as systemd does.
const etcdSettings = "# It's the operator's.\r\nHYPERKUBE_ARGS=--data-dir=/var/lib/probe --log-level=warn\r\n" +
	`DAEMON_ARGS="'--name=a b' \` + "\n" + ` --initial-cluster-token=$(id)\\\"*"` + "\nGOGC = 77\n"

func (f osForms) initScriptsRun(t *testing.T) {
	n := testnode.New(t, testnode.Containerd)
	run(t, "tar", "-xf", formIn(t, f.first, "*-rootfs.tar.gz"), "-C", n.Root)
	n.Copy(formIn(t, f.first, "init.d"), "/root/init.d")
	n.Boot()
	expect := func(command, status, text string) {
		t.Helper()
		if got := n.Shell("/root/init.d/" + command + " 2>&1 && echo 0 || echo $?"); !strings.HasSuffix(got, "\n"+status) || !strings.Contains(got, text) {
			t.Fatalf("%s: want %q and exit status %s, got:\n%s", command, text, status, got)
		}
	}
	invocation := func() string {
		n.Await(`"health":"true"`, "curl", "--silent", "127.0.0.1:2379/health")
		return n.Shell(`cd /proc/$(pgrep -f ^/usr/bin/etcd); tr '\0' '\n' <cmdline; tr '\0' '\n' <environ | grep ^GOGC=77`)
	}
	n.WriteFile("/etc/default/etcd", etcdSettings, 0o644)
	n.Run("systemctl", "start", "--no-block", "etcd")
	underSystemd := invocation()
	n.Run("systemctl", "stop", "etcd")

	expect("etcd status", "3", "stopped")
	expect("etcd start", "0", "running")
	if got := invocation(); got != underSystemd {
		t.Errorf("the script runs:\n%s\nand systemd runs:\n%s", got, underSystemd)
	}
	pid := "(pid " + n.Run("cat", "/run/etcd.pid") + ")"
	expect("etcd start", "0", pid)
	expect("etcd status", "0", pid)
	expect("etcd restart", "0", "stopped\netcd is running")
	expect("etcd stop", "0", "stopped")
	if _, err := n.Try("pgrep", "-f", "^/usr/bin/etcd"); err == nil {
		t.Error("etcd still runs")
	}

	n.Shell("echo 1 >/run/etcd.pid")
	expect("etcd status", "1", "has died")
	expect("etcd stop", "0", "stopped")
	expect("etcd dance", "2", "usage")
	n.WriteFile("/etc/kubernetes/manifests/etcd.yaml", "", 0o644)
	expect("etcd start", "0", "static pod")

	expect("hyperkube-load-images status", "3", "has not run")
	n.Await("", "ctr", "version")
	expect("hyperkube-load-images start", "0", "loaded")
	n.Await("/kube-proxy:"+readRelease(t, f.first).Tag, "ctr", "--namespace=k8s.io", "images", "list", "--quiet")

	// update-rc.d takes the run levels from the script's header.
	n.Shell("install /root/init.d/etcd /etc/init.d/; update-rc.d etcd defaults; ls /etc/rc2.d/S*etcd /etc/rc0.d/K*etcd")
}
