//go:build e2e

package e2e

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/tools/audit"
	"hyperpack/internal/tools/audit/openvex"
)

// realDatabase returns the folder with a copy of Go's vulnerability database.
func realDatabase(t *testing.T) string {
	if os.Getenv("HYPERPACK_VULNDB") == "" {
		t.Skip("HYPERPACK_VULNDB names no folder with Go's vulnerability database")
	}
	return setting(t, "HYPERPACK_VULNDB")
}

// govulncheck returns the advisories that it finds: all of them, and those with an affected function.
func govulncheck(t *testing.T, args ...string) (all, reached map[string]bool) {
	all, reached = map[string]bool{}, map[string]bool{}
	output := run(t, "env", append([]string{"GOMEMLIMIT=8GiB", "govulncheck", "-db", "file://" + realDatabase(t), "-format=json"}, args...)...)
	for decoder := json.NewDecoder(strings.NewReader(output)); decoder.More(); {
		var message struct {
			Finding *struct {
				OSV   string
				Trace []struct{ Function string }
			}
		}
		must(t, decoder.Decode(&message))
		if f := message.Finding; f != nil {
			if all[f.OSV] = true; f.Trace[0].Function != "" {
				reached[f.OSV] = true
			}
		}
	}
	if len(reached) == 0 {
		t.Fatalf("govulncheck %v finds nothing to compare with", args)
	}
	return all, reached
}

func TestLongAuditAgreesWithGovulncheck(t *testing.T) {
	testnode.Require(t, "govulncheck")
	vex := filepath.Join(t.TempDir(), "vex.json")
	command := exec.Command(hyperpack(t), "audit", dist(t), "--db", realDatabase(t), "--json", "--vex", vex)
	output, err := command.Output()
	must(t, err)
	var result audited
	var document openvex.Document
	must(t, json.Unmarshal(output, &result))
	must(t, json.Unmarshal([]byte(run(t, "cat", vex)), &document))
	state := command.ProcessState
	t.Logf("%d advisories, %d open, in %v of processor time and %d MiB", len(result.Advisories), len(result.Open()),
		state.UserTime()+state.SystemTime(), state.SysUsage().(*syscall.Rusage).Maxrss>>10)

	t.Run("binary", func(t *testing.T) {
		all, _ := govulncheck(t, "-mode=binary", hyperkubeIn(dist(t)))
		for id := range all {
			if !slices.ContainsFunc(document.Statements, func(s openvex.Statement) bool { return s.Vulnerability.Name == id }) {
				t.Errorf("%s has no statement", id)
			}
		}
		t.Logf("govulncheck reports %d", len(all))
	})
	for name, entry := range map[string]string{"kube-proxy": "proxy", "etcd": "etcd"} {
		t.Run(name, func(t *testing.T) {
			_, reached := govulncheck(t, "-C", mainModule, "./entry/"+entry)
			statuses := result.statuses(audit.Component, name)
			for id := range reached {
				if statuses[id] != audit.Affected {
					t.Errorf("%s is reachable, and has the status %q", id, statuses[id])
				}
			}
			maps.DeleteFunc(statuses, func(_ string, status audit.Status) bool { return !status.Open() })
			t.Logf("govulncheck reaches %d from source, and the audit has %d as affected", len(reached), len(statuses))
		})
	}
}

func TestLongFixClosesWhatCanBeRaised(t *testing.T) {
	t.Parallel()
	db, dir := realDatabase(t), t.TempDir()
	spec := dir + "/hyperpack.yaml"
	must(t, os.WriteFile(spec, []byte("suffix: acme.1 # Our mark\n"), 0o644))
	run(t, "cp", "../hyperpack.lock", dir)
	before := auditOf(t, dist(t), db, "--fix", "-f", spec)
	t.Logf("%s%+v", run(t, "cat", spec), before.Fix.Left)
	wantText(t, "the spec", run(t, "cat", spec), "# Our mark")
	lock := run(t, "cat", dir+"/hyperpack.lock")
	run(t, hyperpack(t), "build", "-f", spec, "-o", dir+"/dist", "--only=bin,bundle")
	if run(t, "cat", dir+"/hyperpack.lock") != lock {
		t.Error("--fix did not lock")
	}

	after := auditOf(t, dir+"/dist", db)
	t.Logf("%d advisories were open, and %d are", len(before.Open()), len(after.Open()))
	var left []string
	for _, l := range before.Fix.Left {
		for _, id := range l.IDs {
			left = append(left, id+" in "+l.Module)
		}
	}
	for _, s := range after.Subjects {
		for _, f := range s.Findings {
			if f.Status.Open() && f.FixedIn != "" && !slices.Contains(left, f.ID+" in "+f.Module) {
				t.Errorf("%s still has %+v, which --fix did not list", s.Name, f)
			}
		}
	}
	if len(after.Open()) >= len(before.Open()) {
		t.Error("nothing was closed")
	}

	wantWholeCluster(t, dir+"/dist")
}

// wantWholeCluster runs the built-ins too, since their modules may have been raised.
func wantWholeCluster(t *testing.T, dist string) {
	n := nodeWithBundle(t, dist)
	wantText(t, "the result", configureNode(n, wholeCluster), "is Ready")
	serveByName(t, n, n)
	t.Log(n.Run("hyperkube", "node", "check"))
}
