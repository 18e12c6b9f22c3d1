//go:build e2e

package testnode

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gofrs/flock"
)

const (
	defaultSuite = "trixie"
	suitePrefix  = "suite="
)

// System is the list of Debian packages on a node's disk. It may begin with suitePrefix and another suite.
type System []string

var (
	// Containerd is a machine that is ready to become a Kubernetes node.
	Containerd = System{
		"systemd", "systemd-sysv", "dbus", "containerd", "runc", "containernetworking-plugins", "iptables", "nftables",
		"conntrack", "iproute2", "mount", "util-linux", "kmod", "curl", "procps", "busybox-static",
	}
	// Docker also has Docker, podman, make, zstd, and a cloud-init that does nothing unless it finds a seed.
	Docker = Containerd.With("docker.io", "docker-cli", "docker-buildx", "podman", "make", "cloud-init", "zstd")
)

// With returns the system with more packages. Each new list costs one run of mmdebstrap.
func (s System) With(packages ...string) System { return slices.Concat(s, packages) }

// Require skips the test unless it runs as root with the programs on PATH. Under CI it fails instead.
func Require(t testing.TB, programs ...string) {
	t.Helper()
	missing := t.Skipf
	if os.Getenv("CI") != "" {
		missing = t.Fatalf
	}
	if os.Geteuid() != 0 {
		missing("this test needs root")
	}
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			missing("this test needs %s on PATH", program)
		}
	}
}

// Root returns the system's root file system in the user's cache, and makes it on first use. It is only to be read.
func (s System) Root(t testing.TB) string {
	t.Helper()
	Require(t, "mmdebstrap", "nsenter", "ip")
	cache, err := os.UserCacheDir()
	check(t, err)
	suite, newer := defaultSuite, strings.Fields(os.Getenv("TESTNODE_NEWER"))
	if named, ok := strings.CutPrefix(s[0], suitePrefix); ok {
		suite, s, newer = named, s[1:], nil
	}
	packages := strings.Join(s.With(newer...), ",")
	sum := sha256.Sum256([]byte(packages))
	root := filepath.Join(cache, "hyperpack-testnode", fmt.Sprintf("%s-%x", suite, sum[:6]))
	check(t, os.MkdirAll(filepath.Dir(root), 0o700))
	lock := flock.New(root + ".lock")
	check(t, lock.Lock())
	defer lock.Close()
	if _, err := os.Stat(root); err == nil {
		return root
	}
	aside := root + ".new"
	check(t, os.RemoveAll(aside))
	// Its own mount namespace, so that an interrupted run leaves nothing mounted in the cache.
	onHost(t, "unshare", append([]string{"--mount", "mmdebstrap", "--variant=minbase", "--include=" + packages,
		"--dpkgopt=path-exclude=/usr/share/man/*", "--dpkgopt=path-exclude=/usr/share/locale/*", "--dpkgopt=force-unsafe-io",
		suite, aside, HostMirror(t)}, laterSuites(t, newer)...)...)
	check(t, os.Rename(aside, root))
	return root
}

// laterSuites returns the arguments with which mmdebstrap finds each NAME/SUITE, and nothing else there.
func laterSuites(t testing.TB, packages []string) (args []string) {
	for _, name := range packages {
		args = append(args, "deb "+HostMirror(t)+" "+path.Base(name)+" main")
	}
	if len(args) == 0 {
		return nil
	}
	// Whether a mirror may be a frozen copy is the host's decision.
	if setting := strings.TrimSpace(onHost(t, "apt-config", "dump", "Acquire::Check-Valid-Until")); setting != "" {
		args = append(args, "--aptopt="+setting)
	}
	return append(args, `--aptopt=APT::Default-Release "`+defaultSuite+`"`, `--customize-hook=rm "$1/etc/apt/apt.conf.d/99mmdebstrap"`)
}

// HostMirror returns the Debian mirror that this machine uses.
func HostMirror(t testing.TB) string {
	t.Helper()
	if mirror := os.Getenv("HYPERPACK_MIRROR"); mirror != "" {
		return mirror
	}
	mirrors := strings.Fields(onHost(t, "apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"))
	if len(mirrors) == 0 {
		t.Fatal("apt knows no Debian mirror; run apt-get update, or set HYPERPACK_MIRROR")
	}
	return mirrors[0]
}
