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

func TestDirectionOfImports(t *testing.T) {
	const in = "hyperpack/internal/"
	packages := list(t, `{{join .Deps " "}}`)
	// Of this module, each of these may reach only what is listed.
	for name, allowed := range map[string][]string{
		in + "dispatch":       nil,
		in + "fstree":         nil,
		in + "index":          nil,
		in + "oci":            nil,
		in + "retry":          nil,
		"hyperpack/systemd":   nil,
		"hyperpack/multicall": {in + "command", in + "dispatch", in + "suggest"},
		"hyperpack/image":     {in + "fstree", in + "oci"},
		in + "cache":          {in + "fstree"},
		in + "component":      {in + "suggest", in + "args", "hyperpack/systemd"},
	} {
		deps, exists := packages[name]
		if !exists {
			t.Errorf("there is no package %s", name)
		}
		for _, dep := range deps {
			if within(dep, "hyperpack") && !slices.Contains(allowed, dep) {
				t.Errorf("%s imports %s", name, dep)
			}
		}
	}
	for name, deps := range packages {
		forbidden := []string{"k8s.io/kubernetes"}
		if name != "hyperpack/cmd/hyperpack" {
			forbidden = append(forbidden, in+"cli")
		}
		if !within(name, "hyperpack/cmd/hyperpack", in+"cli", in+"releasetest") {
			forbidden = append(forbidden, "hyperpack/release")
		}
		// What hyperkube links must not raise the versions that Kubernetes pins.
		if within(name, in+"node") {
			forbidden = append(forbidden, "github.com/google/go-containerregistry", "hyperpack/image", in+"debian")
		}
		for _, dep := range deps {
			// initgate runs first only as long as nothing that it imports has an init.
			if within(dep, forbidden...) || name == in+"dispatch" {
				t.Errorf("%s imports %s", name, dep)
			}
		}
	}
}

// TestTheHostStaysOutOfTheRelease guards reproducibility at its source.
func TestTheHostStaysOutOfTheRelease(t *testing.T) {
	forbidden := []string{"os.Getenv", "os.LookupEnv", "os.Environ", "os.Hostname", "os.Stdout", "os.Stderr", "time.Now", "fmt.Print", "fmt.Printf", "fmt.Println"}
	// These need the clock for entries' ages and for deadlines, which reach no output.
	clocks := []string{"internal/pack/cache", "internal/pack/debian", "internal/lib/fetch"}
	for _, dep := range append(list(t, `{{join .Deps " "}}`)["hyperpack/release"], "hyperpack/release") {
		dir, ours := strings.CutPrefix(dep, "hyperpack/")
		if !ours {
			continue
		}
		files, _ := filepath.Glob(dir + "/*.go")
		for _, name := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
			file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
			if err != nil {
				t.Fatal(err)
			}
			for node := range ast.Preorder(file) {
				if selector, ok := node.(*ast.SelectorExpr); ok {
					use := types.ExprString(selector)
					if slices.Contains(forbidden, use) && (use != "time.Now" || !slices.Contains(clocks, dir)) {
						t.Errorf("%s uses %s, which is for the command layer", name, use)
					}
				}
			}
		}
	}
}
