package cli_test

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"hyperpack/internal/pack/compile"
	"hyperpack/internal/testkit/releasetest"
	"hyperpack/internal/testkit/vulntest"
)

func TestAuditsExitStatus(t *testing.T) {
	t.Parallel()
	p := releasetest.New(t, "components: [proxy]")
	p.Options.OutDir = p.Path("clean")
	p.Build("bin")
	p.SetPrebuilt(runtime.GOARCH, compile.Hyperkube, vulntest.Program(t, "v1.37.3"))
	p.Options.OutDir = p.Path("faulty")
	p.Build("bin")
	p.Options.OutDir = p.Path("tarball")
	p.Build("tarball/server")
	for _, dir := range []string{"db", "old"} {
		vulntest.Write(t, p.Path(dir), vulntest.Advisory("GO-2026-0001", "example.test/lib", "1.1.0"))
	}
	p.WriteFile("old/index/db.json", []byte(`{"modified": "2020-01-02T00:00:00Z"}`))
	p.WriteFile("ours.yaml", []byte("- {advisory: CVE-2026-0001, status: not_affected, reason: It reads no input.}"))
	p.WriteFile("manual.yaml", []byte(strings.Replace(blocks(t, "yaml statements")[0], "kube-scheduler", "node", 1)))
	for _, test := range []struct {
		args   string
		status int
		says   string
	}{
		{"audit clean --db db --fail-on affected", 0, "0 may affect the release"},
		{"audit clean --db db --vex empty.json", 0, "warning: empty.json has no statements"},
		{"audit faulty --db db", 0, "example.test/lib v1.0.0, fixed in v1.1.0\n  component: kube-proxy, node"},
		{"audit faulty --db db --fail-on affected --json", 1, `"fixedIn": "v1.1.0"`},
		{"audit faulty --db db --fail-on affected --statements ours.yaml", 0, "Of 1 advisory"},
		{"audit clean --db db --statements manual.yaml --json", 0, "Only the kubelet mounts"},
		{"audit faulty --db old", 0, "warning: the database is of 2020-01-02"},
		{"audit clean --db old", 1, "cannot say that no advisory affects"},
		{"audit clean --db old --max-age 65000", 0, "database of 2020-01-02"},
		{"audit tarball --db db --statements ours.yaml", 1, "the image pause for linux/"},
		{"audit clean --db none --vex vex.json", 1, "nothing was audited"},
		{"audit faulty --db db --fail-on=", 2, "--fail-on is empty"},
		{"audit faulty --db db --fail-on fixed", 2, "only affected"},
		{"audit faulty --db db --statements=", 2, "--statements is empty"},
		{"diff faulty clean --db=", 2, "--db is empty"},
		{"verify clean --key=", 2, "--key is empty"},
		{"delta clean faulty -o out --sign-key=", 2, "--sign-key is empty"},
		{"audit faulty --db db --sign-key key.pem", 2, "--vex"},
		{"audit faulty --db db --vex vex.json --sign-key=", 2, "--sign-key is empty"},
		{"diff faulty clean --db db", 0, "1 closed, 0 opened, 0 still open\n  - GO-2026-0001 CVE-2026-0001"},
		{"diff clean faulty --db old", 0, "+ GO-2026-0001"},
		{"diff clean clean --db old", 0, "Not compared: advisories after 2020-01-02"},
		{"diff faulty tarball --db db", 0, "Not compared: advisories, since"},
		{"diff faulty clean --db none", 1, "nothing was audited"},
	} {
		cmd := hyperpack(strings.Fields(test.args)...)
		cmd.Dir = p.Dir
		if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != test.status || !strings.Contains(string(out), test.says) {
			t.Errorf("hyperpack %s: %v, want status %d and %q:\n%s", test.args, cmd.ProcessState, test.status, test.says, out)
		}
	}
	if _, err := os.Stat(p.Path("vex.json")); err == nil {
		t.Error("an audit that failed wrote a document")
	}
}
