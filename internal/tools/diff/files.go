package diff

import (
	"crypto/sha256"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/releaseinfo"
)

// maxText is the size limit of a unit, manifest or record of flags.
const maxText = 8 << 20

// FileChange is a text file that was added, removed or changed.
type FileChange struct {
	Path string `json:"path"`
	// State is added, removed or changed.
	State string `json:"state"`
	// Patch is a unified diff.
	Patch string `json:"patch"`
}

func (r *Report) compareFiles(before, after side) error {
	for _, dir := range []string{"systemd/", "manifests/", "os/init.d/"} {
		was, is := before.filesIn(dir), after.filesIn(dir)
		if (len(was) == 0) != (len(is) == 0) {
			r.NotCompared = append(r.NotCompared, dir+", which only one release has")
			continue
		}
		for _, name := range keys(was, is) {
			if was[name].SHA256 == is[name].SHA256 {
				continue
			}
			oldText, err := before.read(was[name])
			if err != nil {
				return err
			}
			newText, err := after.read(is[name])
			if err != nil {
				return err
			}
			r.Files = append(r.Files, fileChange(name, oldText, newText))
		}
	}
	return nil
}

// fileChange compares two texts, of which nil is a file that is not there.
func fileChange(name string, oldText, newText []byte) FileChange {
	change := FileChange{Path: name, State: "changed"}
	// The first line only repeats the two that follow.
	_, change.Patch, _ = strings.Cut(string(diff.Diff(path.Join("old", name), oldText, path.Join("new", name), newText)), "\n")
	if oldText == nil {
		change.State = "added"
	} else if newText == nil {
		change.State = "removed"
	}
	return change
}

func (s side) filesIn(dir string) map[string]releaseinfo.File {
	files := map[string]releaseinfo.File{}
	for _, file := range s.Files {
		if strings.HasPrefix(file.Path, dir) && !strings.HasPrefix(file.Path, addonDir) {
			files[file.Path] = file
		}
	}
	return files
}

// read returns a file as the index knows it, and nothing for the zero File.
func (s side) read(file releaseinfo.File) ([]byte, error) {
	if file.Path == "" {
		return nil, nil
	}
	name := filepath.Join(s.dir, file.Path)
	content, err := fstree.FromFile(name)
	if err != nil {
		return nil, fmt.Errorf("%w; `hyperpack verify %s` lists all that is wrong", err, s.dir)
	} else if content.Size > maxText {
		return nil, fmt.Errorf("%s is larger than %d MiB, which is the limit for comparing text", name, maxText>>20)
	}
	data, err := content.ReadAll()
	if err == nil && fmt.Sprintf("%x", sha256.Sum256(data)) != file.SHA256 {
		return nil, fmt.Errorf("%s was changed after the build; `hyperpack verify %s` lists all that is wrong", name, s.dir)
	}
	return data, err
}
