// Package verifytest damages copies of releases, for tests of what verify finds.
package verifytest

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/lock"
	"hyperpack/internal/pack/provenance"
)

// Copy is a release that a test may damage. Its files are hard links, which its methods replace
// and never write through.
type Copy struct {
	t   testing.TB
	Dir string
}

// NewCopy copies a release that lies in another of the test's temporary folders.
func NewCopy(t testing.TB, dist string) Copy {
	t.Helper()
	c := Copy{t, t.TempDir()}
	c.Take(dist, ".", ".")
	return c
}

func (c Copy) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// Path returns the path of one of the release's files.
func (c Copy) Path(name string) string { return filepath.Join(c.Dir, name) }

// Take puts a file or folder of another release at name.
func (c Copy) Take(dist, from, name string) {
	c.t.Helper()
	c.must(os.RemoveAll(c.Path(name)))
	source := filepath.Join(dist, from)
	c.must(filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target := c.Path(name) + path[len(source):]
		if entry.IsDir() {
			return os.MkdirAll(target, 0o755)
		}
		return os.Link(path, target)
	}))
}

// Read returns a file.
func (c Copy) Read(name string) []byte {
	c.t.Helper()
	data, err := os.ReadFile(c.Path(name))
	c.must(err)
	return data
}

// Write replaces or adds a file.
func (c Copy) Write(name string, data []byte) {
	c.t.Helper()
	c.must(os.RemoveAll(c.Path(name)))
	c.must(os.WriteFile(c.Path(name), data, 0o644))
}

// Remove deletes a file.
func (c Copy) Remove(name string) {
	c.t.Helper()
	c.must(os.Remove(c.Path(name)))
}

// Flip changes one bit in the middle of a file.
func (c Copy) Flip(name string) {
	c.t.Helper()
	data := c.Read(name)
	data[len(data)/2] ^= 1
	c.Write(name, data)
}

// Files returns the files that are there now, but for those that describe the others.
func (c Copy) Files() []releaseinfo.File {
	c.t.Helper()
	var files []releaseinfo.File
	describing := []string{releaseinfo.FileName, checksums.FileName, checksums.SignatureName, artefact.Provenance}
	c.must(fs.WalkDir(os.DirFS(c.Dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || slices.Contains(describing, name) {
			return err
		}
		file := releaseinfo.File{Path: name}
		if entry.Type() == fs.ModeSymlink {
			file.Link, err = os.Readlink(c.Path(name))
		} else {
			file.SHA256, file.Size = c.sum(name)
		}
		files = append(files, file)
		return err
	}))
	return files
}

func (c Copy) sum(name string) (string, int64) {
	c.t.Helper()
	file, err := os.Open(c.Path(name))
	c.must(err)
	defer file.Close()
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	c.must(err)
	return fmt.Sprintf("%x", hash.Sum(nil)), size
}

// Resum writes SHA256SUMS anew, to match the files as they are.
func (c Copy) Resum() {
	c.t.Helper()
	c.writeSums(c.Files())
}

func (c Copy) writeSums(files []releaseinfo.File) {
	c.t.Helper()
	list := checksums.List{}
	list[releaseinfo.FileName], _ = c.sum(releaseinfo.FileName)
	for _, file := range files {
		if file.Link == "" {
			list[file.Path] = file.SHA256
		}
	}
	c.Write(checksums.FileName, list.Encode())
}

// Reseal is Resum that also rewrites the index's list of files and the provenance, so that no checksum
// gives a change away.
func (c Copy) Reseal(edits ...func(*releaseinfo.Release)) {
	c.t.Helper()
	release, err := releaseinfo.Read(c.Dir)
	c.must(err)
	files := c.Files()
	for i, file := range files {
		// A new file joins the target of a neighbour.
		for _, old := range release.Files {
			if old.Path == file.Path || files[i].Target == "" && filepath.Dir(old.Path) == filepath.Dir(file.Path) {
				files[i].Target = old.Target
			}
		}
	}
	release.Files = files
	sealed := release.Provenance
	for _, edit := range edits {
		edit(release)
	}
	if release.Provenance == sealed && sealed != "" {
		release.Provenance = c.WriteProvenance(provenance.New(release, &lock.Lock{}))
	}
	encoded, err := release.Encode()
	c.must(err)
	c.Write(releaseinfo.FileName, encoded)
	c.writeSums(files)
}

// WriteProvenance replaces the provenance with a statement, unsigned, and returns its digest.
func (c Copy) WriteProvenance(statement *provenance.Statement) string {
	c.t.Helper()
	envelope, err := statement.Seal()
	c.must(err)
	encoded, err := envelope.Encode()
	c.must(err)
	c.Write(artefact.Provenance, encoded)
	return envelope.Digest()
}
