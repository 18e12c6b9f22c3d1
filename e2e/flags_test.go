//go:build e2e

package e2e

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/model/flagcheck"
	"hyperpack/internal/model/flagdump"
	"hyperpack/internal/model/releaseinfo"
)

func flagRecord(t *testing.T) *flagcheck.Record {
	t.Helper()
	record, err := flagcheck.ReadFile(filepath.Join(dist(t), releaseinfo.BinDir(runtime.GOARCH), flagcheck.FileName))
	must(t, err)
	return record
}

func recordHas(c flagdump.Component, name string) bool {
	return slices.ContainsFunc(c.Flags, func(f flagdump.Flag) bool { return f.Name == name })
}

func TestTheRecordHasWhatEachServersHelpShows(t *testing.T) {
	t.Parallel()
	flagLine := regexp.MustCompile(`(?m)^ {2}(?:-\w, | {4})?--([\w-]+)`)
	gateLine := regexp.MustCompile(`(?m)^\s+(?:kube:)?(\w+)=true\|false \(`)
	record := flagRecord(t)
	if len(record.Components) != 6 {
		t.Errorf("the record has %d servers", len(record.Components))
	}
	for name, c := range record.Components {
		help := run(t, hyperkubeIn(dist(t)), name, "--help")
		flags, gates := flagLine.FindAllStringSubmatch(help, -1), gateLine.FindAllStringSubmatch(help, -1)
		if len(flags) < 30 || len(gates) == 0 {
			t.Errorf("%s: found only %d flags and %d gates in its help", name, len(flags), len(gates))
		}
		for _, match := range flags {
			flag := strings.ReplaceAll(match[1], "_", "-")
			if recordHas(c, flag) {
				continue
			}
			// etcd's help is not generated, and lists flags that it no longer has.
			if output, _ := exec.Command(hyperkubeIn(dist(t)), name, "--"+flag+"=0", "--help").CombinedOutput(); !strings.Contains(string(output), "flag provided but not defined") {
				t.Errorf("%s has --%s, and the record does not", name, flag)
			}
		}
		for _, match := range gates {
			if !slices.ContainsFunc(c.Gates, func(g flagdump.Gate) bool { return g.Name == match[1] }) {
				t.Errorf("%s has the gate %s, and the record does not", name, match[1])
			}
		}
	}
}

func TestRetiredFlagsAreReallyGone(t *testing.T) {
	t.Parallel()
	record := flagRecord(t)
	for _, row := range flagcheck.Retirements() {
		for _, name := range row.Components {
			for _, flag := range row.Flags {
				if recordHas(record.Components[name], flag) {
					t.Errorf("%s still has --%s", name, flag)
				}
			}
			if row.RenamedTo != "" && !recordHas(record.Components[name], row.RenamedTo) {
				t.Errorf("%s has no --%s", name, row.RenamedTo)
			}
		}
	}
}

func TestBuildAndRenderCheckFlags(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		flag, want string
		status     int
	}{
		{"--api-servers=x", "use a kubeconfig", 1},
		{"--node-label=a=b", "did you mean --node-labels?", 1},
		{"--max-pods=many", "not a whole number", 1},
		{"--seccomp-default=yes", "not true or false", 1},
		{"--sync-frequency=60", "not a duration", 1},
		{"--feature-gates=AllBetta=true", "did you mean AllBeta?", 1},
		{"--max-pods=60", "--max-pods is deprecated", 0},
	} {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, "hyperpack.yaml"), []byte("args: {kubelet: ["+test.flag+"]}"), 0o644))
		must(t, os.WriteFile(filepath.Join(dir, "kube-env"), []byte("KUBERNETES_MASTER=true\nKUBELET_ARGS="+test.flag), 0o644))
		for _, args := range [][]string{
			{"build", "--only", "config", "--prebuilt", filepath.Join(dist(t), "bin")},
			{"render", dist(t), "--env", "kube-env", "--root", "out"},
		} {
			command := exec.Command(hyperpack(t), args...)
			command.Dir = dir
			output, _ := command.CombinedOutput()
			if status := command.ProcessState.ExitCode(); status != test.status || !strings.Contains(string(output), test.want) {
				t.Errorf("%s with %s: want status %d and %q, got %d:\n%s", args[0], test.flag, test.status, test.want, status, output)
			}
		}
	}
}

// renderNode runs `hyperpack render` into root.
func renderNode(t *testing.T, release, kubeEnv, root string) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "kube-env")
	must(t, os.WriteFile(file, []byte(kubeEnv), 0o600))
	run(t, hyperpack(t), "render", release, "--env", file, "--root", root)
}

func TestBothStylesOfKubeEnvRenderTheSameFiles(t *testing.T) {
	t.Parallel()
	var rendered []map[string]string
	for _, kubeEnv := range []string{
		"KUBERNETES_MASTER: 'False'\nKUBERNETES_MASTER_IP: 192.0.2.1\nHOSTNAME_OVERRIDE: Edge-3.Test\nREGION: north\nKUBEPROXY_TEST_ARGS: --v=3\n",
		"\ufeffexport KUBERNETES_MASTER_NAME=192.0.2.1\r\nHOSTNAME_OVERRIDE='Edge-3.Test'\r\nKUBE_PROXY_ARGS=\"--v=3\"\r\n",
	} {
		root, files := t.TempDir(), map[string]string{}
		renderNode(t, dist(t), kubeEnv, root)
		must(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			data, err := os.ReadFile(filepath.Join(root, name))
			files[name] = string(data)
			return err
		}))
		rendered = append(rendered, files)
	}
	if diff := cmp.Diff(rendered[0], rendered[1]); diff != "" {
		t.Errorf("(-YAML +shell):\n%s", diff)
	}
	for _, name := range []string{"etc/kubernetes/args/kubelet.env", "etc/kubernetes/manifests/kube-proxy.yaml"} {
		if !strings.Contains(rendered[0][name], "--hostname-override=edge-3.test") {
			t.Errorf("%s does not name the node:\n%s", name, rendered[0][name])
		}
	}
}
