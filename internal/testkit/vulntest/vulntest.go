// Package vulntest writes small vulnerability databases, and compiles a program for them to speak of.
package vulntest

import (
	_ "embed"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/tools/txtar"

	"hyperpack/internal/tools/audit/vulndb"
)

// Advisory returns one for every version of a module below fixed, which may be empty. where is a package and its
// symbols. The ID GO-N has the alias CVE-N.
func Advisory(id, module, fixed string, where ...string) vulndb.Entry {
	var in vulndb.Affected
	in.Module.Path, in.Ranges = module, vulndb.Ranges{{Type: "SEMVER", Events: []vulndb.Event{{Introduced: "0"}}}}
	if fixed != "" {
		in.Ranges[0].Events = append(in.Ranges[0].Events, vulndb.Event{Fixed: fixed})
	}
	if len(where) > 0 {
		in.Go.Imports = []vulndb.Import{{Path: where[0], Symbols: where[1:]}}
	}
	return vulndb.Entry{ID: id, Aliases: []string{strings.Replace(id, "GO", "CVE", 1)}, Summary: "A fault in " + module, Affected: []vulndb.Affected{in}}
}

// Write writes a database of today into dir, and returns dir. It adds an advisory for a Go of long ago.
func Write(t testing.TB, dir string, entries ...vulndb.Entry) string {
	t.Helper()
	write := func(name string, document any) {
		data, err := json.Marshal(document)
		must(t, err)
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, name), data, 0o644))
	}
	type listing struct {
		ID       string    `json:"id,omitempty"`
		Modified time.Time `json:"modified"`
	}
	type module struct {
		Path  string    `json:"path"`
		Vulns []listing `json:"vulns"`
	}
	var all []listing
	var modules []module
	now := time.Now().UTC()
	for _, entry := range append(slices.Clone(entries), Advisory("GO-2000-0001", vulndb.Stdlib, "1.2.0")) {
		entry.Modified, all = now, append(all, listing{entry.ID, now})
		write("ID/"+entry.ID+".json", entry)
		for _, in := range entry.Affected {
			modules = append(modules, module{in.Module.Path, []listing{{entry.ID, now}}})
		}
	}
	write("index/db.json", listing{Modified: now})
	write("index/vulns.json", all)
	write("index/modules.json", modules)
	return dir
}

//go:embed program.txtar
var sources []byte

var programs sync.Map

// Program returns program.txtar, compiled and stripped, with the stamp of a hyperkube of this version.
func Program(t testing.TB, version string) []byte {
	t.Helper()
	if program, ok := programs.Load(version); ok {
		return slices.Clone(program.([]byte))
	}
	files, err := txtar.FS(txtar.Parse(sources))
	must(t, err)
	dir := t.TempDir()
	must(t, os.CopyFS(dir, files))
	cmd := exec.Command("go", "build", "-trimpath", "-mod=vendor", "-ldflags=-s -w -buildid=hyperkube/"+version, "-o", "program")
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	program, err := os.ReadFile(filepath.Join(dir, "program"))
	must(t, err)
	programs.Store(version, program)
	return slices.Clone(program)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
