package compile

import (
	"errors"
	"fmt"
	"go/build"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/sumdb/dirhash"
	"golang.org/x/mod/zip"

	"hyperpack/internal/model/architecture"
)

// bareModules is the parent of the module paths of folders that have no go.mod.
const bareModules = "program.local/"

// Folder is the source of a program on this machine. It holds only the files that a compile reads, so
// the spec, its lock and a release may lie in the same module.
type Folder struct {
	// Root is the top of the module. It is left out of cache keys, where Hash stands for the files.
	Root  string `json:"-"`
	Hash  string
	files map[string]bool
	size  int64

	module string
	// goMod is nil for a bare folder.
	goMod *modfile.File
	// modules holds, by module path, the folders below Root: its own, and those that its go.mod puts in a module's place.
	modules map[string]string
}

// ReadFolder makes the main package in dir the program's source.
func (p *Program) ReadFolder(dir string) error {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return err
	}
	f := &Folder{Root: dir, module: bareModules + p.Name, files: map[string]bool{}}
	if err := f.findModule(dir); err != nil {
		return err
	}
	inside, err := filepath.Rel(f.Root, dir)
	if err != nil {
		return err
	}
	p.Folder, p.Package = f, path.Join(f.module, filepath.ToSlash(inside))
	if err := f.addPackages(p.Package); err != nil {
		return err
	}
	f.Hash, err = f.hash(f.Root)
	return err
}

func (f *Folder) hash(root string) (string, error) {
	return dirhash.Hash1(slices.Collect(maps.Keys(f.files)), func(name string) (io.ReadCloser, error) {
		return os.Open(filepath.Join(root, name))
	})
}

// findModule looks upward for a go.mod, as the go command does.
func (f *Folder) findModule(dir string) error {
	for ; ; dir = filepath.Dir(dir) {
		name := filepath.Join(dir, "go.mod")
		data, err := os.ReadFile(name)
		if errors.Is(err, fs.ErrNotExist) && dir != filepath.Dir(dir) {
			continue
		} else if errors.Is(err, fs.ErrNotExist) {
			f.modules = map[string]string{f.module: "."}
			return nil
		} else if err != nil {
			return err
		}
		if f.goMod, err = modfile.Parse(name, data, nil); err != nil {
			return err
		} else if f.goMod.Module == nil {
			return fmt.Errorf("%s has no module line", name)
		}
		f.Root, f.module = dir, f.goMod.Module.Mod.Path
		break
	}
	f.modules = map[string]string{f.module: "."}
	for _, replace := range f.goMod.Replace {
		// One that leads out of the module is of no use on another machine.
		if replace.New.Version == "" && filepath.IsLocal(replace.New.Path) {
			f.modules[replace.Old.Path] = path.Clean(replace.New.Path)
		}
	}
	for _, dir := range f.modules {
		if err := f.addMatching(dir, func(name string) bool { return name == "go.mod" || name == "go.sum" }); err != nil {
			return err
		}
	}
	return nil
}

// dirOf returns the folder below Root of an import path, if it is in one of the folder's modules.
func (f *Folder) dirOf(importPath string) (string, bool) {
	module := longestParent(importPath, slices.Collect(maps.Keys(f.modules)))
	dir := path.Join(f.modules[module], strings.TrimPrefix(importPath, module))
	return dir, module != "" && fs.ValidPath(dir)
}

func longestParent(importPath string, modules []string) (longest string) {
	for _, module := range modules {
		if strings.HasPrefix(importPath+"/", module+"/") && len(module) > len(longest) {
			longest = module
		}
	}
	return longest
}

// addPackages adds a main package, and those of the folder that it imports on any architecture.
func (f *Folder) addPackages(mainPath string) error {
	seen := map[string]bool{}
	for queue := []string{mainPath}; len(queue) > 0; queue = queue[1:] {
		dir, ours := f.dirOf(queue[0])
		if !ours || seen[dir] {
			continue
		}
		seen[dir] = true
		imports, err := f.addPackage(dir, queue[0] == mainPath)
		if err != nil {
			return err
		}
		queue = append(queue, imports...)
	}
	return nil
}

var sourceExtensions = []string{".go", ".s", ".h", ".syso"}

func (f *Folder) addPackage(dir string, isMain bool) (imports []string, err error) {
	onDisk := filepath.Join(f.Root, dir)
	target := build.Default
	target.GOOS, target.BuildTags, target.CgoEnabled = "linux", strings.Split(buildTags, ","), false
	var patterns []string
	found := false
	for _, target.GOARCH = range architecture.Names() {
		pkg, err := target.ImportDir(onDisk, 0)
		var empty *build.NoGoError
		if _, gone := os.Stat(onDisk); errors.As(err, &empty) || gone != nil {
			continue
		} else if err != nil {
			return nil, err
		} else if isMain && pkg.Name != "main" {
			return nil, fmt.Errorf("%s holds package %s, not package main; name the folder that has func main", onDisk, pkg.Name)
		}
		found, imports, patterns = true, append(imports, pkg.Imports...), append(patterns, pkg.EmbedPatterns...)
	}
	if files, _ := fs.Glob(os.DirFS(onDisk), "*.go"); !found && len(files) == 0 {
		if isMain {
			return nil, fmt.Errorf("%s has no Go files; name the folder that has func main", onDisk)
		}
		// Another module provides it, or the go command will say that none does.
		return nil, nil
	}
	err = f.addMatching(dir, func(name string) bool {
		return slices.Contains(sourceExtensions, path.Ext(name)) && !strings.HasSuffix(name, "_test.go") && !isHidden(name)
	})
	for above := dir; err == nil; above = path.Dir(above) {
		if err = f.addMatching(above, licenseName.MatchString); above == "." {
			break
		}
	}
	for _, pattern := range slices.Compact(slices.Sorted(slices.Values(patterns))) {
		err = errors.Join(err, f.addEmbedded(dir, pattern))
	}
	return imports, err
}

// isHidden reports whether the go command passes a file over.
func isHidden(name string) bool { return name[0] == '.' || name[0] == '_' }

func (f *Folder) addMatching(dir string, matches func(name string) bool) error {
	entries, err := os.ReadDir(filepath.Join(f.Root, dir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.IsDir() && matches(entry.Name()) {
			if err := f.add(path.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

// addEmbedded adds what a go:embed pattern names. The go command judges the pattern itself.
func (f *Folder) addEmbedded(dir, pattern string) error {
	pattern, all := strings.CutPrefix(pattern, "all:")
	files := os.DirFS(filepath.Join(f.Root, dir))
	tops, _ := fs.Glob(files, pattern)
	for _, top := range tops {
		err := fs.WalkDir(files, top, func(name string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			_, noModule := fs.Stat(files, path.Join(name, "go.mod"))
			passed := name != top && (noModule == nil || entry.Name() == ".git" || (isHidden(entry.Name()) && !all))
			switch {
			case passed && entry.IsDir():
				return fs.SkipDir
			case passed || !entry.Type().IsRegular():
				return nil
			}
			return f.add(path.Join(dir, name))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *Folder) add(name string) error {
	info, err := os.Stat(filepath.Join(f.Root, name))
	if err != nil || f.files[name] {
		return err
	} else if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", filepath.Join(f.Root, name))
	}
	if f.files[name], f.size = true, f.size+info.Size(); f.size > zip.MaxZipFile {
		return fmt.Errorf("the sources in %s take more than a Go module's limit of %d MiB", f.Root, zip.MaxZipFile>>20)
	}
	return nil
}

// copyTo copies the files, which must still have their hash, and makes a module of a bare folder.
func (f *Folder) copyTo(dir, goVersion string) error {
	if err := copyFiles(f.Root, dir, slices.Collect(maps.Keys(f.files))); err != nil {
		return err
	}
	if hash, err := f.hash(dir); err != nil {
		return err
	} else if hash != f.Hash {
		return fmt.Errorf("%s changed during the build; build again", f.Root)
	}
	if f.goMod != nil {
		return nil
	}
	return writeFiles(dir, map[string][]byte{"go.mod": fmt.Appendf(nil, "module %s\n\ngo %s\n", f.module, goVersion)})
}
