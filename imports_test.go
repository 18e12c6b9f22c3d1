package hyperpack

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// list returns, for each package of this module, the words that the go command's template gives.
func list(t *testing.T, template string) map[string][]string {
	out, err := exec.Command("go", "list", "-f", "{{.ImportPath}} "+template, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		packages[fields[0]] = fields[1:]
	}
	return packages
}

func within(path string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return strings.HasPrefix(path+"/", root+"/") })
}

const (
	module  = "hyperpack"
	lib     = module + "/internal/lib"
	model   = module + "/internal/model"
	pack    = module + "/internal/pack"
	tools   = module + "/internal/tools"
	cli     = module + "/internal/cli"
	node    = module + "/internal/node"
	testkit = module + "/internal/testkit"

	image     = module + "/image"
	multicall = module + "/multicall"
	release   = module + "/release"
	systemd   = module + "/systemd"
)

// mayImport says which of this module's folders each may import, besides itself. docs/architecture.md draws it.
var mayImport = map[string][]string{
	lib:       nil,
	systemd:   nil,
	image:     {lib},
	multicall: {lib},
	model:     {lib, systemd},
	pack:      {model, lib, image, systemd},
	tools:     {pack, model, lib, image},
	release:   {pack, model, lib, image},
	cli:       {tools, release, pack, model, lib},
	node:      {model, lib},
	testkit:   {module},

	module + "/cmd/hyperpack":        {cli},
	module + "/cmd/installer-stub":   {model},
	module + "/cmd/pause":            nil,
	module + "/cmd/iptables-wrapper": nil,
	module + "/e2e/conformance":      nil,
}

func TestEachFolderImportsOnlyWhatItMay(t *testing.T) {
	for name, imports := range list(t, `{{join .Imports " "}}`) {
		// The root package holds only the embedded sources.
		var allowed []string
		for folder, others := range mayImport {
			if within(name, folder) {
				allowed = append([]string{folder}, others...)
			}
		}
		if allowed == nil && name != module {
			t.Errorf("%s is in no group; move it into one, or add its folder to mayImport", name)
		}
		for _, imported := range imports {
			if within(imported, module) && !within(imported, allowed...) && (name != release || imported != module) {
				t.Errorf("%s imports %s, and may import only %v", name, imported, allowed)
			}
		}
	}
}

func TestTheNodesVerbsStandApart(t *testing.T) {
	packages := list(t, `{{join .Imports " "}}`)
	// Only the command line imports a verb, or host, which is the real machine.
	var top []string
	for _, name := range []string{"setup", "upgrade", "reset", "restore", "check", "status", "monitor", "rollout", "credential", "host"} {
		if top = append(top, node+"/"+name); packages[node+"/"+name] == nil {
			t.Errorf("there is no package %s/%s", node, name)
		}
	}
	for name, imports := range packages {
		for _, imported := range imports {
			if !within(name, node) || name == node || !within(imported, node) {
				continue
			}
			if name == node+"/machine" || slices.ContainsFunc(top, func(verb string) bool { return within(imported, verb) && !within(name, verb) }) {
				t.Errorf("%s imports %s; move what they share into a part below both", name, imported)
			}
		}
	}
}

func TestWhatIsLinked(t *testing.T) {
	packages := list(t, `{{join .Deps " "}}`)
	// The init gate runs first only as long as nothing that it imports has an init.
	if deps, exists := packages[lib+"/dispatch"]; !exists || len(deps) > 0 {
		t.Errorf("dispatch must exist and import nothing; it imports %v", deps)
	}
	for name, deps := range packages {
		forbidden := []string{"k8s.io/kubernetes"}
		if within(name, lib) {
			forbidden = append(forbidden, "k8s.io")
		}
		// What hyperkube links must not raise the versions that Kubernetes pins.
		if within(name, node) {
			forbidden = append(forbidden, "github.com/google/go-containerregistry")
		}
		for _, dep := range deps {
			if within(dep, forbidden...) {
				t.Errorf("%s links %s", name, dep)
			}
		}
	}
}

// TestTheHostStaysOutOfTheRelease guards reproducibility at its source.
func TestTheHostStaysOutOfTheRelease(t *testing.T) {
	forbidden := []string{
		"os.Getenv", "os.LookupEnv", "os.Environ", "os.Hostname", "os.Stdout", "os.Stderr", "time.Now",
		"fmt.Print", "fmt.Printf", "fmt.Println",
	}
	// These need the clock for entries' ages and for deadlines, which reach no output.
	clocks := []string{pack + "/cache", pack + "/debian", lib + "/fetch"}
	for _, dep := range append(list(t, `{{join .Deps " "}}`)[release], release) {
		dir, ours := strings.CutPrefix(dep, module+"/")
		if !ours {
			continue
		}
		files, _ := filepath.Glob(dir + "/*.go")
		for _, name := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
			file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
			if err != nil {
				t.Fatal(err)
			}
			for expression := range ast.Preorder(file) {
				if selector, ok := expression.(*ast.SelectorExpr); ok {
					use := types.ExprString(selector)
					if slices.Contains(forbidden, use) && (use != "time.Now" || !slices.Contains(clocks, dep)) {
						t.Errorf("%s uses %s, which is for the command layer", name, use)
					}
				}
			}
		}
	}
}
