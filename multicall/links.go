package multicall

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// makeLinks links each command's name in dir to the binary, and returns the names that it added.
// If a name is taken by anything else, it changes nothing.
func (p Program) makeLinks(binary, dir string) ([]string, error) {
	self, err := os.Stat(binary)
	if err != nil {
		return nil, err
	}
	var missing, taken []string
	for _, command := range p.Commands {
		if command.SubcommandOnly || command.Unlinked {
			continue
		}
		link := filepath.Join(dir, command.Name)
		if _, err := os.Lstat(link); errors.Is(err, fs.ErrNotExist) {
			missing = append(missing, command.Name)
		} else if err != nil {
			return nil, err
		} else if !leadsTo(link, self) {
			taken = append(taken, link)
		}
	}
	if len(taken) > 0 {
		return nil, fmt.Errorf("no link was made, because these are not links to this binary: %s; "+
			"remove them or choose another folder", strings.Join(taken, ", "))
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	target := binary
	// Beside the binary, relative links survive a move of the folder.
	if name := filepath.Base(binary); leadsTo(filepath.Join(dir, name), self) {
		target = name
	}
	for i, name := range missing {
		if err := os.Symlink(target, filepath.Join(dir, name)); err != nil {
			return missing[:i], err
		}
	}
	return missing, nil
}

func leadsTo(path string, file fs.FileInfo) bool {
	info, err := os.Stat(path)
	return err == nil && os.SameFile(info, file)
}
