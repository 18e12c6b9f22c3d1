//go:build e2e

package conformance

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gofrs/flock"
	"golang.org/x/mod/modfile"
	"golang.org/x/mod/semver"

	"hyperpack/e2e/testnode"
)

const kubernetesModule = "k8s.io/kubernetes"

// suite is upstream's test program for one version of Kubernetes, with the programs that go into its images.
type suite struct {
	// dir is in the user's cache, and source is the Kubernetes module.
	dir, source string
}

func (s suite) program(name string) string { return filepath.Join(s.dir, "bin", name) }

// buildSuite compiles with the caller's Go flags, which under make are the release's: most packages are then cached.
func buildSuite(t *testing.T, version string) suite {
	cache, err := os.UserCacheDir()
	must(t, err)
	s := suite{dir: filepath.Join(cache, "hyperpack-conformance", version)}
	must(t, os.MkdirAll(s.dir, 0o700))
	lock := flock.New(s.dir + ".lock")
	must(t, lock.Lock())
	defer lock.Close()

	var module struct{ Dir, GoMod string }
	must(t, json.Unmarshal([]byte(s.run(t, "go", "mod", "download", "-json", kubernetesModule+"@"+version)), &module))
	s.source = module.Dir
	must(t, os.WriteFile(filepath.Join(s.dir, "go.mod"), goModFor(t, module.GoMod, version), 0o644))

	// The suite decides by its own version what to expect of the cluster.
	stamps := "-ldflags=-s -w"
	major, minor, _ := strings.Cut(strings.TrimPrefix(semver.MajorMinor(version), "v"), ".")
	for _, setting := range []string{"gitVersion=" + version, "gitMajor=" + major, "gitMinor=" + minor} {
		stamps += " -X k8s.io/component-base/version." + setting + " -X k8s.io/client-go/pkg/version." + setting
	}
	s.run(t, "go", "build", "-mod=mod", "-ldflags=-s -w", "-o", "bin/", "github.com/onsi/ginkgo/v2/ginkgo",
		kubernetesModule+"/test/images/agnhost", kubernetesModule+"/test/images/nonewprivs", "k8s.io/sample-apiserver")
	s.run(t, "go", "test", "-mod=mod", "-vet=off", "-c", stamps, "-o", "bin/e2e.test", kubernetesModule+"/test/e2e")
	return s
}

// goModFor returns a module that requires Kubernetes, with the published form of each of its staging modules.
func goModFor(t *testing.T, upstreamGoMod, version string) []byte {
	data, err := os.ReadFile(upstreamGoMod)
	must(t, err)
	upstream, err := modfile.Parse(upstreamGoMod, data, nil)
	must(t, err)
	text := fmt.Appendf(nil, "module conformance\ngo %s\nrequire %s %s\n", upstream.Go.Version, kubernetesModule, version)
	for _, staged := range upstream.Replace {
		text = fmt.Appendf(text, "replace %[1]s => %[1]s v0%[2]s\n", staged.Old.Path, strings.TrimPrefix(version, "v1"))
	}
	return text
}

// run runs a program on the host, in the suite's folder, and returns its stdout.
func (s suite) run(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	command := exec.Command(program, args...)
	command.Dir, command.Stderr = s.dir, &stderr
	stdout, err := command.Output()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s%s", program, strings.Join(args, " "), err, stdout, &stderr)
	}
	return string(stdout)
}

// tests returns the names of the tests of a whole run, as the suite itself lists them.
func (s suite) tests(t *testing.T) (names []string) {
	report := filepath.Join(t.TempDir(), "report.json")
	s.run(t, s.program("e2e.test"), "--provider=skeleton", "--kubeconfig="+os.DevNull,
		"--ginkgo.dry-run", "--ginkgo.focus="+wantedTests, "--ginkgo.json-report="+report)
	for _, r := range resultsIn(t, report) {
		if r.isTest() {
			names = append(names, r.name())
		}
	}
	slices.Sort(names)
	return names
}

// runOn runs the named tests from inside a control-plane node, and leaves ginkgo's log and reports in the folder.
func (s suite) runOn(t *testing.T, master *testnode.Node, names []string, processes int, folder string) []result {
	for _, program := range []string{"ginkgo", "e2e.test"} {
		master.Copy(s.program(program), "/root/suite/"+program)
	}
	args := []string{
		"/root/suite/ginkgo", fmt.Sprint("--procs=", min(processes, len(names))), "--timeout=4h", "--no-color",
		"--silence-skips", "--output-dir=/root/reports", "--json-report=report.json",
	}
	// In parts, since the kernel limits an argument's length.
	for part := range slices.Chunk(names, 100) {
		var patterns []string
		for _, name := range part {
			patterns = append(patterns, regexp.QuoteMeta(name))
		}
		args = append(args, "--focus=^Kubernetes e2e suite (?:"+strings.Join(patterns, "|")+")$")
	}
	args = append(args, "/root/suite/e2e.test", "--", "--provider=skeleton", "--report-dir=/root/reports", "--disable-log-dump")

	must(t, os.MkdirAll(folder, 0o755))
	log, err := os.Create(filepath.Join(folder, "ginkgo.log"))
	must(t, err)
	defer log.Close()
	t.Logf("running %d tests; see %s", len(names), log.Name())
	command := master.Command(t.Context(), args...)
	command.Stdout, command.Stderr = log, log
	if err := command.Run(); err != nil {
		t.Errorf("ginkgo: %v", err)
	}
	must(t, os.CopyFS(folder, os.DirFS(master.Path("/root/reports"))))
	return resultsIn(t, filepath.Join(folder, "report.json"))
}

func resultsIn(t *testing.T, path string) []result {
	report, err := os.Open(path)
	must(t, err)
	defer report.Close()
	results, err := readReport(report)
	must(t, err)
	return results
}
