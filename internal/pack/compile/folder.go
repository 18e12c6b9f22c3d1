package compile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/dirhash"
	"golang.org/x/mod/zip"
)

// folderFiles returns the files of a module in a folder, as the go command would publish them: without
// version control, vendor/, links and nested modules, and at most 500 MiB.
func folderFiles(dir string) ([]string, error) {
	// A link to the folder itself is followed.
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	checked, err := zip.CheckDir(dir)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be a Go module: %w", dir, err)
	}
	for _, omitted := range checked.Omitted {
		// Compiling without the file could succeed, and give another program.
		if info, err := os.Lstat(omitted.Path); err == nil && info.Mode()&os.ModeSymlink != 0 && filepath.Ext(omitted.Path) == ".go" {
			return nil, fmt.Errorf("%s is a link, which a Go module cannot hold; put the file itself there", omitted.Path)
		}
	}
	var names []string
	for _, file := range checked.Valid {
		name, err := filepath.Rel(dir, file)
		if err != nil {
			return nil, err
		}
		names = append(names, filepath.ToSlash(name))
	}
	return names, nil
}

// HashFolder returns the h1: hash of the files of a Go module in a folder, wherever that is.
func HashFolder(dir string) (string, error) {
	names, err := folderFiles(dir)
	if err != nil {
		return "", err
	}
	return dirhash.Hash1(names, func(name string) (io.ReadCloser, error) { return os.Open(filepath.Join(dir, name)) })
}

// copyFolder copies the files that HashFolder covers, which must still have that hash.
func copyFolder(from, to, hash string) error {
	names, err := folderFiles(from)
	if err != nil {
		return err
	}
	if err := copyFiles(from, to, names); err != nil {
		return err
	}
	if copied, err := HashFolder(to); err != nil || copied == hash {
		return err
	}
	return fmt.Errorf("%s changed during the build; build again", from)
}

// copySources copies a downloaded module, less its tests, to where it can be edited.
func copySources(from, to string) error {
	names, err := dirhash.DirFiles(from, "")
	if err != nil {
		return err
	}
	return copyFiles(from, to, slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }))
}

func copyFiles(from, to string, names []string) error {
	for _, name := range names {
		if err := copyFile(filepath.Join(from, name), filepath.Join(to, name)); err != nil {
			return err
		}
	}
	return nil
}

func copyFile(from, to string) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
