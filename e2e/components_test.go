//go:build e2e

package e2e

import (
	"bytes"
	"debug/buildinfo"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/mod/modfile"

	"hyperpack/internal/model/component"
)

const mainModule = "../cmd/hyperkube"

// linking keeps two tests from writing one standalone program at once.
var linking sync.Mutex

// standalone links upstream's own program of a component, from the modules that hyperkube is made
// of. The result is kept between runs, since each link takes a while.
func standalone(t testing.TB, name string) string {
	t.Helper()
	linking.Lock()
	defer linking.Unlock()
	release := readRelease(t, dist(t))
	cache, err := os.UserCacheDir()
	must(t, err)
	path, source := filepath.Join(cache, "hyperpack-standalone", name), "k8s.io/kubernetes/cmd/"+name
	if name == component.Etcd {
		source = "go.etcd.io/etcd/server/v3"
	}
	run(t, "go", "build", "-C", mainModule, "-o", path, fmt.Sprintf(
		"-ldflags=-s -w -X k8s.io/component-base/version.gitVersion=%s -X k8s.io/client-go/pkg/version.gitVersion=%[1]s", release.Version), source)
	return path
}

type outcome struct {
	Stdout, Stderr string
	Status         int
}

var logPrefix = regexp.MustCompile(`(?m)^[IWEF]\d{4} [\d:.]+ +\d+ |"ts":[^,]+,`)

// outcomeOf runs a program that may fail, and leaves out the times and process IDs in its logs.
func outcomeOf(t testing.TB, env []string, program string, args ...string) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr, cmd.Env = &stdout, &stderr, append(os.Environ(), env...)
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return outcome{stdout.String(), logPrefix.ReplaceAllString(stderr.String(), ""), cmd.ProcessState.ExitCode()}
}

// initialised returns the packages outside the standard library whose init does any work, in order.
func initialised(t *testing.T, program string) []string {
	trace := outcomeOf(t, []string{"GODEBUG=inittrace=1"}, program, "--help").Stderr
	var packages []string
	for _, match := range regexp.MustCompile(`(?m)^init ([^/ ]+\.[^/ ]+/\S+) @`).FindAllStringSubmatch(trace, -1) {
		packages = append(packages, match[1])
	}
	return packages
}

func TestComponentsBehaveAsTheirStandalonePrograms(t *testing.T) {
	t.Parallel()
	release, hyperkube := readRelease(t, dist(t)), hyperkubeIn(dist(t))
	for _, c := range coreComponents() {
		t.Run(c.Name, func(t *testing.T) {
			ours, theirs := filepath.Join(filepath.Dir(hyperkube), c.Name), standalone(t, c.Name)
			probes, version, want := [][]string{{"--help"}, {"--no-such-flag"}}, []string{"--version"}, release.Version
			switch c.Name {
			case component.Kubectl:
				probes = append(probes, []string{"options"}, []string{"--version"}, []string{"get", "--help"}, []string{"no-such-verb"})
				version = []string{"version", "--client"}
			case component.Kubeadm:
				probes = append(probes, []string{"init", "--help"}, []string{"no-such-verb"})
				version = []string{"version", "--output=short"}
			case component.Etcd:
				want = "etcd Version: " + release.Etcd[1:]
			}
			for _, args := range probes {
				expected := outcomeOf(t, nil, theirs, args...)
				for _, got := range []outcome{outcomeOf(t, nil, ours, args...), outcomeOf(t, nil, hyperkube, append([]string{c.Name}, args...)...)} {
					// etcd logs its own path, with a stack trace that ends in another main.
					if c.Name == component.Etcd && expected.Status != 0 {
						got.Stderr, expected.Stderr = strings.SplitN(got.Stderr, "\n", 2)[0], strings.SplitN(expected.Stderr, "\n", 2)[0]
					}
					if diff := cmp.Diff(expected, got); diff != "" {
						t.Errorf("%v (-standalone +hyperkube):\n%s", args, diff)
					}
				}
			}
			for _, name := range c.Names() {
				if got := run(t, hyperkube, append([]string{name}, version...)...); !strings.Contains(got, want+"\n") {
					t.Errorf("%s reports %q, want %s", name, got, want)
				}
			}
			// Hidden flags, metrics and feature gates are all registered by inits.
			packages := initialised(t, theirs)
			got := slices.DeleteFunc(initialised(t, ours), func(path string) bool {
				// A package that imports nothing may come before the gate, and has nowhere to register anything.
				return !slices.Contains(packages, path) && run(t, "go", "list", "-C", mainModule, "-f", "{{.Imports}}", path) == "[]\n"
			})
			if diff := cmp.Diff(packages, got); diff != "" || len(packages) < 50 {
				t.Errorf("of %d initialised packages (-standalone +hyperkube):\n%s", len(packages), diff)
			}
		})
	}
}

func TestKubectlRunsPlugins(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "kubectl-greet"), []byte("#!/bin/sh\necho \"hello $*\"\nexit 3\n"), 0o755))
	got := outcomeOf(t, []string{"PATH=" + dir}, hyperkubeIn(dist(t)), "kubectl", "greet", "--loud", "you")
	if want := (outcome{Stdout: "hello --loud you\n", Status: 3}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestCompletionReachesIntoComponents(t *testing.T) {
	t.Parallel()
	if got := run(t, hyperkubeIn(dist(t)), "__complete", "kubectl", "rollout", "rest"); !strings.HasPrefix(got, "restart\t") {
		t.Errorf("got %q", got)
	}
}

func TestTheVersionStampIsComplete(t *testing.T) {
	t.Parallel()
	var got struct {
		ClientVersion struct {
			Major, Minor, GitVersion, GitTreeState string
			BuildDate                              time.Time
		}
	}
	must(t, json.Unmarshal([]byte(run(t, hyperkubeIn(dist(t)), "kubectl", "version", "--client", "--output=json")), &got))
	v := got.ClientVersion
	if !strings.HasPrefix(v.GitVersion, "v"+v.Major+"."+v.Minor+".") || v.GitTreeState != "clean" || v.BuildDate.Year() < 2025 {
		t.Errorf("got %+v", v)
	}
	if got := run(t, hyperkubeIn(dist(t)), "version"); got != "hyperkube "+v.GitVersion+"\n" {
		t.Errorf("got %q", got)
	}
}

// requirements returns the version that a go.mod requires of each module.
func requirements(t *testing.T, path string) map[string]string {
	data, err := os.ReadFile(path)
	must(t, err)
	file, err := modfile.ParseLax(path, data, nil)
	must(t, err)
	versions := map[string]string{}
	for _, require := range file.Require {
		versions[require.Mod.Path] = require.Mod.Version
	}
	return versions
}

// checkUpstreamVersions compares what a binary links with the go.mod of its Kubernetes.
func checkUpstreamVersions(t *testing.T, dist string) {
	goMod := run(t, "go", "list", "-m", "-f", "{{.GoMod}}", "k8s.io/kubernetes@"+readRelease(t, dist).Kubernetes)
	pins, compared := requirements(t, strings.TrimSpace(goMod)), 0
	for _, linked := range readRelease(t, dist).Platforms[0].Modules {
		if pin := pins[linked.Path]; !slices.Contains([]string{"", "v0.0.0"}, pin) && !strings.HasPrefix(linked.Path, "go.etcd.io/") {
			if compared++; linked.Version != pin {
				t.Errorf("%s is linked at %s, and Kubernetes pins %s", linked.Path, linked.Version, pin)
			}
		}
	}
	if compared < 100 {
		t.Errorf("only %d modules were compared", compared)
	}
}

func TestModulesAreAtUpstreamsVersions(t *testing.T) {
	t.Parallel()
	checkUpstreamVersions(t, dist(t))
	info, err := buildinfo.ReadFile(hyperkubeIn(dist(t)))
	must(t, err)
	checkedIn := requirements(t, mainModule+"/go.mod")
	for _, dep := range info.Deps {
		// The modules that only bundled components need are not in that file.
		if version, listed := checkedIn[dep.Path]; listed && version != dep.Version {
			t.Errorf("%s is linked at %s, and cmd/hyperkube/go.mod has %q", dep.Path, dep.Version, checkedIn[dep.Path])
		}
	}
}
