//go:build e2e

package e2e

import (
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/model/releaseinfo"
)

func TestTheBaseWorksOnAReadOnlyRoot(t *testing.T) {
	t.Parallel()
	built := repack(t, "base: {packages: [nfs-common]}\n", "--only", "image/kube-proxy")
	release := readRelease(t, built)
	n := testnode.Start(t, testnode.Containerd)
	n.Copy(filepath.Join(built, releaseinfo.BinDir(runtime.GOARCH), "kube-proxy.tar"), "/root/image.tar")
	n.Await("", "ctr", "images", "import", "/root/image.tar")
	inImage := func(script string) string {
		return n.Run("ctr", "run", "--rm", "--read-only", "--net-host", "--cap-add=CAP_NET_ADMIN",
			release.Registry+"/kube-proxy:"+release.Tag, "probe", "/bin/sh", "-ec", script)
	}

	programs := inImage(`exec 2>&1
		nft --json list ruleset; conntrack --version; ebtables --version; modprobe --version; mount.nfs -V; id
		ipset --help | head -n 1; grep -c BEGIN /etc/ssl/certs/ca-certificates.crt >/dev/null
		for link in /usr/bin/*; do
			[ "$(readlink "$link")" != busybox ] || busybox --list | grep -qxF "${link##*/}" || echo "no applet: $link"
		done`)
	for _, want := range []string{`{"nftables":`, "conntrack v", "ebtables ", "kmod version", "nfs-utils", "uid=0(root)", "ipset v"} {
		if !strings.Contains(programs, want) || strings.Contains(programs, "no applet") {
			t.Fatalf("want %q and every applet, got:\n%s", want, programs)
		}
	}

	for _, step := range []struct{ onHost, inImage, want string }{
		{"true", "iptables --version", "(nf_tables)"},
		{"! grep mangle /proc/net/ip_tables_names || exit 1", "IPTABLES_MODE=legacy ip6tables --version", "(legacy)"},
		{"iptables-legacy -t mangle -N KUBE-IPTABLES-HINT", `printf '*nat\n:PROBE -\nCOMMIT\n' | iptables-restore; iptables-legacy-save`, ":PROBE"},
		{"iptables-nft -t mangle -N KUBE-KUBELET-CANARY", "iptables --version", "(nf_tables)"},
	} {
		n.Shell(step.onHost)
		if got := inImage(step.inImage); !strings.Contains(got, step.want) {
			t.Errorf("after %q, %q printed %q", step.onHost, step.inImage, got)
		}
	}
}
