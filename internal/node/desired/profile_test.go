package desired

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/state"
)

func TestProfiles(t *testing.T) {
	servers := func(name string) []state.Server { return []state.Server{{Name: name}} }
	for want, node := range map[Profile]*state.Node{
		{}: nil,
		{ControlPlane: true, ModeName: "pods", OwnsPKI: true, OwnsEtcd: true, OwnsClusterObjects: true}: {
			Mode: kubeenv.Pods, ControlPlane: true, Servers: servers(component.Etcd),
		},
		{ControlPlane: true, ModeName: "units", OwnsPKI: true, OwnsClusterObjects: true}: {
			Mode: kubeenv.Units, ControlPlane: true,
		},
		{ControlPlane: true, ModeName: "kubeadm", ByKubeadm: true}: {Mode: kubeenv.Kubeadm, ControlPlane: true},
		{Worker: true, ModeName: "pods", UsesBalancer: true}:       {Mode: kubeenv.Pods, Servers: servers(component.Balancer)},
	} {
		if got := ProfileOf(node); got != want {
			t.Errorf("%+v has the profile %+v", node, got)
		}
	}
}

func TestOnlyTheProfileAsksForTheMode(t *testing.T) {
	files := token.NewFileSet()
	err := filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || path == "../desired/profile.go" {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		ast.Inspect(file, func(node ast.Node) bool {
			if selector, is := node.(*ast.SelectorExpr); is && slices.Contains([]string{"Kubeadm", "Pods", "Units"}, selector.Sel.Name) {
				if pkg, is := selector.X.(*ast.Ident); is && pkg.Name == "kubeenv" {
					t.Errorf("%s asks for the mode; use desired.Profile", files.Position(node.Pos()))
				}
			}
			return true
		})
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
