//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hyperpack/e2e/testnode"
)

// listDisk prints every file and folder of the node's disk, with the sums of those in /etc. It leaves out the logs,
// what a test puts in /root, and the database of a containerd of the host's.
const listDisk = `find / /usr -xdev \( -path /var/log -o -path /tmp -o -path '/var/tmp/systemd-private-*' -o -path '/root/[!.]*' -o -path '/var/lib/containerd/*' \) -prune \
	-o -printf '%p %y %m %u %l\n' | sort
find /etc -xdev -type f -exec cksum {} + | sort -k3`

func diskOf(t *testing.T, n *testnode.Node) []string {
	t.Helper()
	n.Await("", "sh", "-c", `test -z "$(systemctl list-jobs --no-legend)"`)
	list := n.Shell(listDisk)
	wantText(t, "the list of files", list, "\n/usr/bin/find f ", "\n/var/lib d ", " /etc/hostname\n")
	return strings.Split(list, "\n")
}

func wantFresh(t *testing.T, n *testnode.Node, fresh []string) {
	t.Helper()
	if now := diskOf(t, n); !slices.Equal(fresh, now) {
		t.Errorf("%s differs from a fresh machine:\n%s", n.Name, cmp.Diff(fresh, now))
	}
	if left := n.Shell(`systemctl list-units --all --no-legend --state=active,failed,activating '*kube*.service' '*kube*.path' '*kube*.timer' '*kube*.socket' 'etcd*'
		grep -e kubelet -e hyperkube /proc/mounts || true; ls -d /run/hyperkube /sys/class/net/cni0 /sys/class/net/hyperkube* 2>/dev/null || true
		pgrep -af '[k]ube|[b]usybox httpd|containerd-[s]him' | grep -v 'list-units' || true`); left != "" {
		t.Errorf("%s still has:\n%s", n.Name, left)
	}
}
