// Package envfile gives a process variables that must not show in its Pod.
package envfile

import (
	"errors"
	"io/fs"
	"os"
	"strings"
)

// Variable names a file of KEY=value lines. Nothing in it is quoted or expanded.
const Variable = "HYPERKUBE_ENV_FILE"

// Load sets the variables of such a file, over those that the process has. A missing file sets none.
func Load(path string) error {
	if path == "" {
		return nil
	}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for line := range strings.Lines(string(data)) {
		if key, value, found := strings.Cut(strings.TrimSpace(line), "="); found && !strings.HasPrefix(key, "#") {
			err = errors.Join(err, os.Setenv(key, value))
		}
	}
	return err
}
