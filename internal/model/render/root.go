package render

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
)

// Write brings the files below root in line with the plan, and adds the units that the node runs,
// which on an installed node come with the binary. It returns the path of each of the node's files,
// and of those that it removed.
func (p *Plan) Write(release *releaseinfo.Release, root string) (files, removed []string, err error) {
	changes, err := p.Changes(root)
	if err != nil {
		return nil, nil, err
	}
	for _, file := range p.Files {
		files = append(files, file.Path)
	}
	units, err := Units(release, component.UnitDir)
	if err != nil {
		return nil, nil, err
	}
	for _, unit := range units {
		if !slices.Contains(p.Units(), filepath.Base(unit.Path)) {
			continue
		}
		data, err := unit.Content.ReadAll()
		if err != nil {
			return nil, nil, err
		}
		old, _, err := readStart(root, unit.Path, len(data)+1)
		switch {
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return nil, nil, err
		case err == nil && !bytes.HasPrefix(old, []byte("# "+unitMarker)):
			return nil, nil, fmt.Errorf("%s is not hyperkube's, and is not overwritten; "+
				"remove the package that it belongs to", filepath.Join(root, unit.Path))
		case !bytes.Equal(old, data):
			changes.Write = append(changes.Write, File{Path: unit.Path, Mode: fs.FileMode(unit.Mode), Data: data})
		}
		files = append(files, unit.Path)
	}
	for _, file := range changes.Remove {
		removed = append(removed, file.Path)
	}
	slices.Sort(files)
	return files, removed, changes.Apply(root)
}
