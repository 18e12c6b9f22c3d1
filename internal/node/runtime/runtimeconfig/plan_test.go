package runtimeconfig

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/testkit/fakenode"
)

const (
	imported  = "/etc/containerd/conf.d/mirror.toml"
	elsewhere = "/usr/share/containerd/config.toml"
	usrIsRO   = "22 1 254:0 / / rw - ext4 /dev/vda rw\n23 22 254:1 / /usr ro,relatime - ext4 /dev/vdb ro\n"
)

type node struct {
	*fakenode.Node
	runtime cri.Runtime
}

func newNode(t *testing.T, config string, files ...string) node {
	n := node{fakenode.New(t), cri.At("/run/containerd/containerd.sock")}
	for i := 0; i < len(files); i += 2 {
		n.Write(files[i], files[i+1])
	}
	n.Containerd.Config = config
	n.RestartContainerd()
	return n
}

func (n node) configure(spec Spec) error {
	seen, err := Observe(n.T.Context(), n.Machine, n.runtime)
	if err != nil {
		return err
	}
	actions, err := Plan(seen, spec)
	return errors.Join(err, n.Apply(n.T.Context(), actions...))
}

// want configures three times, as a unit that retries would, and counts the restarts.
func (n node) want(spec Spec, restarts int, failure string) {
	n.T.Helper()
	n.Changes = nil
	for range 3 {
		if err := n.configure(spec); (err == nil) != (failure == "") || !strings.Contains(fmt.Sprint(err), failure) {
			n.T.Errorf("want %q, got %v", failure, err)
		}
	}
	if got := strings.Count(strings.Join(n.Changes, "\n"), "restart"); got != restarts {
		n.T.Errorf("%d restarts, want %d: %q", got, restarts, n.Changes)
	}
}

var everything = Spec{Sandbox: pause, SystemdCgroup: true, Proxy: []string{`HTTPS_PROXY=http://me:pa$s"@proxy.test`}, FirstSetUp: true}

func withImports(t *testing.T) node {
	return newNode(t, "", defaultConfig, "version = 2\nimports = [\"conf.d/*\"]\n", imported, "["+oldCRI+".registry]\n")
}

func TestOneRestartGivesTheDaemonAllThatIsSpecified(t *testing.T) {
	for changed, n := range map[string]node{
		defaultConfig: newNode(t, ""),
		imported:      withImports(t),
		elsewhere:     newNode(t, elsewhere, elsewhere, "version = 2\n"),
	} {
		n.want(everything, 1, "")
		if live := n.RuntimeConfig; live.SandboxImage != pause || !live.Containerd.Runtimes["runc"].Options.SystemdCgroup {
			t.Errorf("%s: the daemon has %+v", changed, live)
		}
		for name, text := range n.Files() {
			if strings.Contains(text, pause) != (name == changed) || strings.Contains(text, "proxy.test") && !strings.HasPrefix(text, "-rw-------") {
				t.Errorf("%s: %s is %s", changed, name, text)
			}
		}
		if got := n.Glob("/etc/containerd/conf.d/*"); len(got) > 1 {
			t.Errorf("containerd would import %s", got)
		}
	}
}

func TestARunAfterAFailedCallStillRestarts(t *testing.T) {
	for call := 1; call <= 2; call++ {
		n := withImports(t)
		n.FailAt = call
		if err := n.configure(Spec{Proxy: everything.Proxy}); !errors.Is(err, fakenode.ErrInjected) {
			t.Fatal(err)
		}
		n.FailAt = 0
		n.want(Spec{Proxy: everything.Proxy}, 1, "")
	}
}

func TestWhatCannotWorkIsRefusedBeforeAnyChange(t *testing.T) {
	noCRI := newNode(t, "", defaultConfig, `disabled_plugins = ["cri"]`)
	noCRI.Crashes["containerd"] = ""
	noUnit := newNode(t, "")
	noUnit.Delete("/usr/lib/systemd/system/containerd.service")
	link := newNode(t, "", elsewhere, "version = 2\n", "/proc/self/mountinfo", usrIsRO, "/etc/containerd/other", "")
	if err := os.Symlink("../.."+elsewhere, link.Path(defaultConfig)); err != nil {
		t.Fatal(err)
	}
	docker := newNode(t, "")
	docker.runtime = cri.At("/run/cri-dockerd.sock")
	for failure, n := range map[string]node{
		elsewhere + ", which is on a read-only": newNode(t, elsewhere, elsewhere, "version = 2\n", "/proc/self/mountinfo", usrIsRO),
		"containerd reads " + elsewhere:         link,
		imported + ": line 2":                   newNode(t, "", defaultConfig, `imports = ["`+imported+`"]`, imported, "\nbroken"),
		"/gone.toml: no such file":              newNode(t, "/gone.toml"),
		defaultConfig + " turns off the plugin": noCRI,
		"containerd.service does not run it":    noUnit,
		"--pod-infra-container-image=" + pause:  docker,
	} {
		before := n.Files()
		if n.want(everything, 0, failure); !maps.Equal(before, n.Files()) {
			t.Errorf("%s: a file changed", failure)
		}
	}
}

func TestAReadOnlyFileOnlyCostsTheDriver(t *testing.T) {
	n := newNode(t, elsewhere, elsewhere, "version = 2\n["+oldCRI+"]\n"+setting, "/proc/self/mountinfo", usrIsRO)
	if n.want(Spec{Sandbox: pause, SystemdCgroup: true}, 0, ""); !strings.Contains(n.Said(), "keeps the cgroupfs driver") {
		t.Error(n.Said())
	}
}

func TestTheDaemonIsBelievedOverItsFilesAndRestartedOnce(t *testing.T) {
	n := withImports(t)
	n.Containerd.Ignores = true
	n.want(Spec{Sandbox: pause}, 1, "systemctl cat containerd.service")

	// The operator has edited the file, and not restarted containerd.
	n = newNode(t, "")
	n.Write(defaultConfig, "version = 2\n["+oldCRI+"]\n"+setting)
	if past := time.Now().Add(-time.Hour); os.Chtimes(n.Path(n.runtime.Endpoint.Socket()), past, past) != nil {
		t.Fatal("there is no socket")
	}
	n.want(Spec{Sandbox: pause}, 1, "")
}

func TestTheFileIsThatOfTheRunningDaemon(t *testing.T) {
	for _, words := range []string{"--config|" + elsewhere, "-c|" + elsewhere, "--log-level|debug|--config=" + elsewhere, "-config=" + elsewhere[1:]} {
		n := newNode(t, "", elsewhere, "version = 2\n["+oldCRI+"]\n"+setting)
		unit, _ := n.Units.Show(t.Context(), "containerd.service")
		n.Write(fmt.Sprintf("/proc/%d/cmdline", unit.MainPID), strings.ReplaceAll("/usr/bin/containerd|"+words+"|", "|", "\x00"))
		if seen, err := Observe(t.Context(), n.Machine, n.runtime); err != nil || seen.containerd.Settings.Sandbox != pause {
			t.Errorf("%s: read %s, %v", words, seen.containerd.config, err)
		}
	}
}

func TestAnEditThatDoesNotTakeIsUndoneAndNotTriedAgain(t *testing.T) {
	n := withImports(t)
	before := n.Text(imported)
	dump, _ := n.Run(t.Context(), "containerd", "config", "dump")
	n.Installed["containerd"] = fakenode.Prints(dump)
	if n.want(Spec{Sandbox: pause}, 0, imported+", which is undone"); n.Text(imported) != before {
		t.Error(n.Text(imported))
	}

	n = newNode(t, "")
	asked := n.Installed["containerd"]
	n.Installed["containerd"] = func(command machine.Command) (string, error) {
		if n.Exists(defaultConfig) {
			n.Crashes["containerd"] = "containerd: invalid plugin config\ncontainerd.service: Failed"
		}
		return asked(command)
	}
	if n.want(Spec{Sandbox: pause}, 2, "invalid plugin config"); n.Exists(defaultConfig) {
		t.Error("the file stays")
	}
}

func TestTheProxyComesAndGoesUnsaid(t *testing.T) {
	n, files := newNode(t, ""), "/etc/systemd/system/containerd.service.d/*"
	seen, _ := Observe(t.Context(), n.Machine, n.runtime)
	if actions, _ := Plan(seen, everything); strings.Contains(fmt.Sprint(actions), "proxy.test") {
		t.Errorf("a dry run prints %s", actions)
	}
	n.want(everything, 1, "")
	if got := n.Text(proxyFiles("containerd.service")[1]); !strings.HasSuffix(got, `HTTPS_PROXY="http://me:pa\$s\"@proxy.test"`+"\n") {
		t.Error(got)
	}
	if n.want(Spec{}, 1, ""); len(n.Glob(files)) > 0 {
		t.Errorf("without the keys: %s", n.Glob(files))
	}
	n.want(everything, 1, "")
	if err := n.Apply(t.Context(), Teardown(t.Context(), n.Machine)...); err != nil || len(n.Glob(files)) > 0 {
		t.Errorf("after a reset: %s, %v", n.Glob(files), err)
	}
}

func TestCRIOIsReloadedWithADropIn(t *testing.T) {
	n := newNode(t, "", "/usr/lib/systemd/system/crio.service", "")
	n.runtime = cri.At("/run/crio/crio.sock")
	n.Installed["crio"] = func(machine.Command) (string, error) { return n.Text(crioSandboxFile), nil }
	if err := n.Units.Do(t.Context(), "start", crioUnit); err != nil {
		t.Fatal(err)
	}
	n.want(Spec{Sandbox: pause}, 0, "")
	if text := n.Text(crioSandboxFile); fmt.Sprint(n.Changes) != "[systemctl reload crio.service]" || strings.Contains(text, "network") {
		t.Errorf("%q:\n%s", n.Changes, text)
	}
}
