package spec

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// Find reads the spec in a file. With no name that is hyperpack.yaml if there is one, or else the default spec.
func Find(file string) (*Spec, error) {
	if _, err := os.Lstat(FileName); file != "" || !errors.Is(err, fs.ErrNotExist) {
		return Read(cmp.Or(file, FileName))
	}
	// Building the default release in place of one that somebody wrote down would go unnoticed.
	files, err := os.ReadDir(".")
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		if name := strings.ToLower(file.Name()); name == FileName || name == "hyperpack.yml" || name == FileName+".txt" {
			return nil, fmt.Errorf("there is %s but no %s; rename it, or name it with -f", file.Name(), FileName)
		}
	}
	return Parse(nil, ".")
}
