package compile

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"hyperpack/internal/lib/fstree"
)

const ownLicenses = "LICENSES/hyperpack"

var licenseName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents|unlicense)([-._].*)?$`)

// licenses gathers the licence files of every linked package, laid out as upstream's LICENSES/ is.
func (c *Compiler) licenses(packages graph) (*fstree.Tree, error) {
	own, err := fs.ReadFile(c.Sources, "LICENSE")
	if err != nil {
		return nil, err
	}
	tree, err := fstree.New(fstree.File(ownLicenses+"/LICENSE", 0o644, fstree.Bytes(own)))
	if err != nil {
		return nil, err
	}
	folders := map[string]string{}
	for _, p := range packages {
		if p.Module == nil || p.Module.Path == packagerModule || p.Module.Path == mainPackage {
			continue
		}
		// A folder between a package and its module's root may be under terms of its own.
		for dir, name := p.Dir, p.ImportPath; ; dir, name = filepath.Dir(dir), path.Dir(name) {
			if inside, ok := strings.CutPrefix(name+"/", kubernetesModule+"/"); ok {
				folders[inside] = dir
			} else {
				folders[path.Join("vendor", name)] = dir
			}
			if len(name) <= len(p.Module.Path) {
				break
			}
		}
	}
	// This module has Go's own licence, which some distributions take out of GOROOT.
	if dir, linked := folders["vendor/golang.org/x/sys"]; linked {
		folders["go"] = dir
	}
	for name, dir := range folders {
		files, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			if file.IsDir() || !licenseName.MatchString(file.Name()) || path.Ext(file.Name()) == ".go" {
				continue
			}
			content, err := fstree.FromFile(filepath.Join(dir, file.Name()))
			if err != nil {
				return nil, err
			}
			if err := tree.Add(fstree.File(path.Join("LICENSES", name, file.Name()), 0o644, content)); err != nil {
				return nil, err
			}
		}
	}
	return tree, nil
}
