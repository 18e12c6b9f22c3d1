package installtree

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"strings"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/releaseinfo"
)

const (
	// ContentsName is the file in DataDir that lists all the others.
	ContentsName = "contents.json"
	// ContentsFormat is its format number, and so the bundle's.
	ContentsFormat = 1
)

// contents lets an installer check every file, and find the files of the release that it replaces.
type contents struct {
	Format int                `json:"format"`
	Files  []releaseinfo.File `json:"files"`
}

// Description is what a payload says of itself.
type Description struct {
	// Release has exactly one platform.
	Release *releaseinfo.Release
	// Files lists every file and link but ContentsName itself.
	Files []releaseinfo.File
	// ID differs between payloads that differ in any file.
	ID string
}

// Platform returns the payload's one platform.
func (d *Description) Platform() *releaseinfo.Platform { return &d.Release.Platforms[0] }

// Describe reads a payload's ContentsName and release.json. It refuses a format that is too new, and
// a file outside usr/.
func Describe(contentsJSON, releaseJSON []byte) (*Description, error) {
	var list contents
	if err := json.Unmarshal(contentsJSON, &list); err != nil {
		return nil, fmt.Errorf("%s: %w", ContentsName, err)
	}
	if list.Format != ContentsFormat {
		return nil, fmt.Errorf("%s has format %d and this program reads format %d; use that release's own hyperkube",
			ContentsName, list.Format, ContentsFormat)
	}
	for _, file := range list.Files {
		if !Holds(file.Path) {
			return nil, fmt.Errorf("%s lists %q, which is not a path inside usr/", ContentsName, file.Path)
		}
	}
	release, err := releaseinfo.Decode(bytes.NewReader(releaseJSON))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", releaseinfo.FileName, err)
	}
	if len(release.Platforms) != 1 {
		return nil, fmt.Errorf("%s has %d platforms, and a node's has one", releaseinfo.FileName, len(release.Platforms))
	}
	return &Description{Release: release, Files: list.Files, ID: fmt.Sprintf("%x", sha256.Sum256(contentsJSON))}, nil
}

// Holds reports whether a payload may have an entry at this path.
func Holds(path string) bool {
	return fs.ValidPath(path) && strings.HasPrefix(path+"/", "usr/")
}

func addContents(tree *fstree.Tree) error {
	list := contents{Format: ContentsFormat}
	for _, entry := range tree.Entries() {
		if entry.Kind == fstree.Directory {
			continue
		}
		file := releaseinfo.File{Path: entry.Path, Link: entry.Target, Size: entry.Content.Size}
		if entry.Kind == fstree.Regular {
			var err error
			if file.SHA256, err = entry.Content.Digest(); err != nil {
				return fmt.Errorf("%s: %w", entry.Path, err)
			}
		}
		list.Files = append(list.Files, file)
	}
	data, err := json.MarshalIndent(list, "", "  ")
	if err != nil {
		return err
	}
	return tree.Add(fstree.File(DataDir+"/"+ContentsName, 0o644, fstree.Bytes(append(data, '\n'))))
}
