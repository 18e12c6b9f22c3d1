package cmdutil

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"hyperpack/internal/lib/cliutil"
)

// BackupPath keeps a closing slash, which says that a folder is meant.
func BackupPath(argument string) (string, error) {
	if argument == "" || argument == "-" {
		return "", cliutil.WrongUsage(errors.New("FILE must be a path; a backup does not go through a pipe"))
	}
	absolute, err := filepath.Abs(argument)
	if strings.HasSuffix(argument, "/") && absolute != "/" {
		absolute += "/"
	}
	return absolute, err
}

// RealDir resolves a --root, so that every spelling of / is known for the running machine.
func RealDir(dir string) (string, error) {
	absolute, err := filepath.Abs(dir)
	if err == nil {
		absolute, err = filepath.EvalSymlinks(absolute)
	}
	if err != nil {
		return "", fmt.Errorf("--root: %w", err)
	}
	return absolute, nil
}
