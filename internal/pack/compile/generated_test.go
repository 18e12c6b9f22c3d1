package compile

import (
	"bytes"
	"flag"
	"io/fs"
	"os"
	"path"
	"testing"

	"golang.org/x/tools/txtar"

	"hyperpack/internal/model/component"
)

var update = flag.Bool("update", false, "rewrite the generated files")

const (
	repository = "../../../"
	mainDir    = repository + "cmd/hyperkube"
)

func checkGenerated(t *testing.T, file string, want []byte) {
	t.Helper()
	if *update {
		if err := os.WriteFile(file, want, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(file); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s is out of date (%v); run `make generate`", file, err)
	}
}

func TestGeneratedFilesAreCurrent(t *testing.T) {
	linked, err := linkedSource(component.All(), nil, false)
	if err != nil {
		t.Fatal(err)
	}
	checkGenerated(t, mainDir+"/linked.go", linked)

	archive := &txtar.Archive{Comment: []byte("Generated from cmd/hyperkube by `make generate`. DO NOT EDIT.\n")}
	module := os.DirFS(mainDir)
	err = fs.WalkDir(module, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".go" || name == "linked.go" {
			return err
		}
		data, err := fs.ReadFile(module, name)
		archive.Files = append(archive.Files, txtar.File{Name: name, Data: data})
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	checkGenerated(t, repository+mainArchive, txtar.Format(archive))
}
