package hyperpack

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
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

// floors are the folders of internal/node, lowest first. docs/architecture.md says what each is for.
var floors = []string{
	"machine", "kube", "state", "mounts", "release", "runtime", "network", "auth", "remote", "etcd", "product",
	"desired", "condition", "host", "command",
}

func TestNoImportOfTheNodeGoesUp(t *testing.T) {
	const verbs, shared, host = node + "/command", node + "/command/cmdutil", node + "/host"
	floorOf := func(name string) int {
		return slices.IndexFunc(floors, func(floor string) bool { return within(name, node+"/"+floor) })
	}
	for name, imports := range list(t, `{{join .Imports " "}}`) {
		// The command line is above them all. tooldefaults is linked into other components, and may import none of them.
		if !within(name, node) || name == node {
			continue
		} else if floorOf(name) < 0 && name != node+"/tooldefaults" {
			t.Errorf("%s is on no floor; move it into one", name)
		}
		for _, imported := range imports {
			switch {
			case !within(imported, node):
			case floorOf(imported) > floorOf(name):
				t.Errorf("%s imports %s, which is above it; move what it needs down, or pass it in", name, imported)
			case within(imported, verbs) && imported != shared:
				t.Errorf("%s imports the verb %s; move what they share below both, or pass it in main.go", name, imported)
			case imported == host && name != shared:
				t.Errorf("%s imports the real machine; take it from cmdutil.Live", name)
			}
		}
	}
}

// TestTheEmbeddedSourcesAreWhatIsLinked says when the patterns in sources.go need one more.
func TestTheEmbeddedSourcesAreWhatIsLinked(t *testing.T) {
	err := fs.WalkDir(Sources, ".", func(name string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(name, "_test.go") || strings.HasSuffix(name, "/testdata") || within(module+"/"+name, testkit) {
			t.Errorf("%s is embedded", name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for name, files := range list(t, `{{join .GoFiles " "}}`) {
		if !within(name, lib, model, node, multicall, systemd, module+"/cmd") || within(name, multicall+"/example", module+"/cmd/hyperpack") {
			continue
		}
		for _, file := range files {
			if _, err := fs.Stat(Sources, strings.TrimPrefix(name, module+"/")+"/"+file); err != nil {
				t.Error(err)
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
