//go:build e2e

package testnode

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// machineVariable tells a copy of the test program that it is the first process of a new node.
const machineVariable = "TESTNODE_MACHINE"

// In init the program is still tied to its main thread, which unshare and exec need.
func init() {
	description := os.Getenv(machineVariable)
	if description == "" || os.Getpid() != 1 {
		enterPrivateMounts()
		return
	}
	var m machine
	must(json.Unmarshal([]byte(description), &m))
	m.joinCgroups()
	m.wireNetwork()
	m.mountFileSystems()
	shieldHost()
	must(unix.PivotRoot(".", "."))
	must(unix.Unmount(".", unix.MNT_DETACH))
	mount("", "/", unix.MS_REC|unix.MS_SHARED, "")
	// Without the two arguments, systemd 257 refuses a host that has cgroup v1.
	const systemd = "/usr/lib/systemd/systemd"
	arguments := []string{systemd, "SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1", "systemd.unified_cgroup_hierarchy=0"}
	must(unix.Exec(systemd, arguments, []string{"container=other"}))
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func mount(kind, target string, flags uintptr, options string) {
	must(os.MkdirAll(target, 0o755))
	must(unix.Mount(kind, target, kind, flags, options))
}

func run(stdin string, args ...string) {
	command := exec.Command(args[0], args[1:]...)
	command.Stdin, command.Stderr = strings.NewReader(stdin), os.Stderr
	must(command.Run())
}

func copyFile(from, to string) {
	data, err := os.ReadFile(from)
	must(err)
	must(os.WriteFile(to, data, 0o644))
}

func (m machine) joinCgroups() {
	for _, group := range m.Cgroups {
		must(os.Mkdir(group.Dir, 0o755))
		if strings.Contains(group.Controllers, "cpuset") {
			// A new cpuset is empty, and takes no process until it is filled.
			for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
				copyFile(filepath.Join(group.Dir, "..", file), filepath.Join(group.Dir, file))
			}
		}
		must(os.WriteFile(filepath.Join(group.Dir, "cgroup.procs"), []byte("0"), 0))
	}
	must(unix.Unshare(unix.CLONE_NEWCGROUP))
}

// wireNetwork sets up eth0, which is there once Boot has closed the standard input.
func (m machine) wireNetwork() {
	_, err := io.Copy(io.Discard, os.Stdin)
	must(err)
	must(unix.Sethostname([]byte(m.Name)))
	run(fmt.Sprintf(`link set lo up
link set eth0 up
address add %s/24 dev eth0
route add default dev eth0
`, m.IP), "ip", "-batch", "-")
}

func (m machine) mountFileSystems() {
	mount("", "/", unix.MS_REC|unix.MS_PRIVATE, "")
	must(unix.Mount(m.Root, m.Root, "", unix.MS_BIND|unix.MS_REC, ""))
	must(os.Chdir(m.Root))
	mount("proc", "proc", 0, "")
	mount("sysfs", "sys", unix.MS_RDONLY, "")
	mount("tmpfs", "run", 0, "mode=755")
	mount("tmpfs", "dev", 0, "mode=755")
	mount("devpts", "dev/pts", 0, "newinstance,ptmxmode=666")
	loops, err := filepath.Glob("/dev/loop*")
	must(err)
	devices := append(loops, "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty")
	run("", append([]string{"cp", "--archive", "--target-directory=dev"}, devices...)...)
	// The kernel makes loop devices on demand, and their files would appear only in the host's /dev.
	const loopMajor, loopDevices = 7, 64
	for minor := range uint32(loopDevices) {
		if err := unix.Mknod(fmt.Sprint("dev/loop", minor), unix.S_IFBLK|0o660, int(unix.Mkdev(loopMajor, minor))); !errors.Is(err, unix.EEXIST) {
			must(err)
		}
	}
	must(os.Symlink("pts/ptmx", "dev/ptmx"))
	must(os.Symlink("null", "dev/kmsg"))
	if len(m.Cgroups) > 1 {
		mount("tmpfs", "sys/fs/cgroup", 0, "mode=755")
	}
	for _, group := range m.Cgroups {
		switch {
		case group.Controllers == "":
			mount("cgroup2", "."+group.Mount, 0, "")
		case strings.HasPrefix(group.Controllers, "name="):
			mount("cgroup", "."+group.Mount, 0, "none,"+group.Controllers)
		default:
			mount("cgroup", "."+group.Mount, 0, group.Controllers)
		}
	}
}

// shieldHost keeps the node from the settings and devices that no namespace separates.
func shieldHost() {
	must(os.MkdirAll("run/testnode", 0o755))
	for _, sysctl := range []string{
		"fs/file-max", "fs/inotify/max_user_instances", "fs/nr_open", "kernel/core_pattern", "kernel/keys/root_maxbytes",
		"kernel/keys/root_maxkeys", "kernel/panic", "kernel/panic_on_oops", "vm/overcommit_memory", "vm/panic_on_oom",
	} {
		genuine, decoy := "proc/sys/"+sysctl, "run/testnode/"+filepath.Base(sysctl)
		copyFile(genuine, decoy)
		must(unix.Mount(decoy, genuine, "", unix.MS_BIND, ""))
	}
	must(os.MkdirAll("run/systemd/system", 0o755))
	for _, unit := range []string{
		"console-getty.service", "getty.target", "proc-sys-fs-binfmt_misc.automount", "sys-kernel-config.mount",
		"sys-kernel-debug.mount", "sys-kernel-tracing.mount", "systemd-binfmt.service", "systemd-modules-load.service",
		"systemd-pstore.service", "systemd-sysctl.service", "systemd-udevd.service", "timers.target",
	} {
		must(os.Symlink("/dev/null", "run/systemd/system/"+unit))
	}
}
