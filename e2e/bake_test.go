//go:build e2e

package e2e

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"hyperpack/e2e/testnode"
)

// example is where a user's clone has the mkosi configuration, on the node that stands for that user's machine.
const example = "/root/examples/mkosi"

func bakingBlock(t *testing.T, label string) string {
	return commandsOf(t, "docs/vendor/os-images.md", label)
}

func TestLongTheManualBakesAnOSImage(t *testing.T) {
	workstation := bake(t)
	t.Run("twins", func(t *testing.T) { twinsShareNoIdentity(t, workstation.For(t)) })
	t.Run("emulated", func(t *testing.T) { bootsIntoAReadyNode(t, workstation.For(t)) })
	t.Run("smbios", func(t *testing.T) { takesCredentialsFromSMBIOS(t, workstation.For(t)) })
}

// bake follows the manual's first block, and returns the Debian 13 that then has the disk. Each line runs where it
// can: the packages make that system, hyperpack needs the host's Go, and the rest needs the host's way to its mirror.
func bake(t *testing.T) *testnode.Node {
	lines := regexp.MustCompile(`^apt-get install --no-install-recommends (.*)\n(cd .*\n)(hyperpack .*\n)((?s).+)`).
		FindStringSubmatch(bakingBlock(t, "bake"))
	if lines == nil {
		t.Fatal("the manual no longer installs packages, changes folder and runs hyperpack, in that order")
	}
	packages, enter, build, rest := strings.Fields(lines[1]), lines[2], lines[3], lines[4]
	n := testnode.Start(t, testnode.System{"systemd", "systemd-sysv", "dbus", "procps"}.With(packages...))
	run(t, "sh", "-ec", `cd ..; git ls-files --cached --others --exclude-standard examples | xargs cp --parents -t "$0"`,
		n.Path("/root"))
	packAsTheManualSays(t, n.Path("/root"), n.Path(example), enter+build)

	// mkosi is held to the host's mirror, and to the host's word on whether that may be a frozen copy.
	const apt = example + "/mkosi.sandbox/etc/apt"
	n.WriteFile(apt+"/apt.conf.d/50host", run(t, "apt-config", "dump", "Acquire::Check-Valid-Until"), 0o644)
	n.WriteFile(apt+"/sources.list.d/mkosi.sources", "Types: deb\nURIs: "+testnode.HostMirror(t)+
		"\nSuites: trixie\nComponents: main\nSigned-By: /usr/share/keyrings/debian-archive-keyring.gpg\n", 0o644)
	output := n.Online("cd /root\n" + enter + rest)
	t.Log(output[strings.LastIndex(output, "\n")+1:])
	n.WriteFile("/root/.ssh/config", "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nLogLevel error\n", 0o600)
	return n
}

// emulator is qemu on the workstation, which has no /dev/kvm and no route out.
type emulator struct {
	t           *testing.T
	workstation *testnode.Node
}

const consoleFile = "/root/console"

func startEmulator(t *testing.T, workstation *testnode.Node, script string) emulator {
	e := emulator{t, workstation}
	workstation.WriteFile("/root/boot.sh", script, 0o644)
	workstation.Run("systemd-run", "--unit=emulator", "--collect", "--working-directory="+example,
		"--property=StandardOutput=truncate:"+consoleFile, "--service-type=exec", "sh", "-e", "/root/boot.sh")
	t.Cleanup(func() {
		if t.Failed() {
			state, _ := e.try("systemctl --failed; hyperkube node status; journalctl --boot --lines=100 | cut -c-300")
			t.Logf("the console:\n%s\nthe machine's state:\n%s", e.console(), state)
		}
		if hold, err := time.ParseDuration(os.Getenv("TESTNODE_HOLD")); err == nil && t.Failed() {
			time.Sleep(hold)
		}
		_, _ = workstation.Try("systemctl", "stop", "emulator") // It is gone if qemu has ended.
	})
	return e
}

func (e emulator) console() string {
	data, err := os.ReadFile(e.workstation.Path(consoleFile))
	must(e.t, err)
	return regexp.MustCompile(`\x1b\[[0-9;=?!]*[A-Za-z]|\x1bc|\r`).ReplaceAllString(string(data), "")
}

// await waits for a pattern on the console, and returns its submatches. It goes on for as long as lines appear that
// differ from earlier ones in more than their numbers, so that a slow machine passes and a loop of failures does not.
func (e emulator) await(pattern string) []string {
	e.t.Helper()
	const patience = 20 * time.Minute
	began, progressed, seen := time.Now(), time.Now(), 0
	for ; time.Since(progressed) < patience; time.Sleep(5 * time.Second) {
		console := e.console()
		if match := regexp.MustCompile(pattern).FindStringSubmatch(console); match != nil {
			e.t.Logf("after %s the console has %q", time.Since(began).Round(time.Second), match[0])
			return match
		}
		e.workstation.Run("systemctl", "is-active", "emulator")
		lines := strings.Split(regexp.MustCompile(`[\d ]+`).ReplaceAllString(console, ""), "\n")
		if distinct := len(slices.Compact(slices.Sorted(slices.Values(lines)))); distinct > seen {
			progressed, seen = time.Now(), distinct
		}
	}
	e.t.Fatalf("the console has shown nothing new for %s, and lacks %q", patience, pattern)
	return nil
}

func (e emulator) try(script string) (string, error) {
	return e.workstation.Try("ssh", "-i", example+"/key", "-p", "2222", "root@127.0.0.1", "set -e; "+script)
}

// shell repeats a script until it succeeds, since the ssh server may be yet to start.
func (e emulator) shell(script string) (output string) {
	e.t.Helper()
	testnode.Until(e.t, script, func() (err error) {
		output, err = e.try(script)
		return err
	})
	return strings.TrimSpace(output)
}

func bootsIntoAReadyNode(t *testing.T, workstation *testnode.Node) {
	e := startEmulator(t, workstation, bakingBlock(t, "boot"))
	name := e.await(`(node-[0-9a-f]{12}) login:`)[1]
	e.await("node " + name + " is Ready")
	nodes := workstation.Await(" Ready ", "env", "--chdir", example, "sh", "-ec", bakingBlock(t, "use"))
	wantText(t, "the nodes", nodes, "\n"+name+" ")
	t.Log(nodes, "\n", e.shell("hyperkube node check; kubectl get pods --all-namespaces; systemctl list-jobs"))
	wantText(t, "the metrics", e.shell("kubectl top node"), name)

	// systemd says "starting" until it first has no job, and the reconciler's first pass follows set-up.
	wantText(t, "the machine", e.shell("systemd-detect-virt; stat -fc %T /sys/fs/cgroup; systemctl is-system-running --wait || true"),
		"qemu\ncgroup2fs\nrunning")
	if got := e.shell("which containerd runc iptables || true; journalctl --boot | grep PullImage || true"); got != "" {
		t.Errorf("the machine has a runtime of Debian's, or was asked to pull:\n%s", got)
	}
	if size := e.shell("df --block-size=1G --output=size / | tail -1"); len(size) < 2 {
		t.Errorf("on a disk of 20 GiB, the root file system has %s", size)
	}
}

// takesCredentialsFromSMBIOS boots another copy as far as a login, with the manual's command but for the credentials.
func takesCredentialsFromSMBIOS(t *testing.T, workstation *testnode.Node) {
	const kubeEnv = "# By SMBIOS.\nKUBERNETES_MASTER: true"
	workstation.WriteFile(example+"/kube-env2", kubeEnv+"\n", 0o600)
	workstation.Shell("cd " + example + `; rm -f key key.pub node1.raw
		printf io.systemd.credential.binary:hyperkube.kube-env=%s "$(base64 -w0 kube-env2)" >oem`)
	const option = "-fw_cfg name=opt/io.systemd.credentials/hyperkube.kube-env,file=kube-env"
	e := startEmulator(t, workstation, strings.Replace(bakingBlock(t, "boot"), option,
		"-smbios type=11,path=oem -smbios type=11,value=io.systemd.credential:system.hostname=second", 1))
	e.await("second login:")
	wantText(t, "the kube-env", e.shell("stat -c %a /etc/kubernetes/kube-env; cat /etc/kubernetes/kube-env"),
		"600\n"+kubeEnv)
}
