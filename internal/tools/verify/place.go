package verify

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"strings"

	"hyperpack/internal/lib/fstree"
)

// The limits on a file that is read into memory: an index, SBOM, manifest or unit. Each item of a
// JSON list becomes a struct, however short it is. A standard release's files have under 5,000.
const (
	maxText  = 16 << 20
	maxItems = 100_000
)

// place is a folder of the release or of an archive in it. Its methods report what they find wrong.
type place struct {
	*verifier
	// Every file in tree has its SHA256 set, and opens as an io.ReaderAt.
	tree *fstree.Tree
	dir  string
	// artefact is the release's file that tree came from, and nested is the archive within that.
	artefact, nested string
	// collect, if set, takes the problems instead of the report.
	collect func(entry, message string)
}

// in returns a folder below this one.
func (p place) in(dir string) place {
	p.dir = path.Join(p.dir, dir)
	return p
}

// inside returns the top of an archive that is here under name.
func (p place) inside(name string, tree *fstree.Tree) place {
	file, entry := p.locate(name)
	return place{verifier: p.verifier, tree: tree, artefact: file, nested: entry}
}

func (p place) locate(name string) (file, entry string) {
	name = path.Join(p.dir, name)
	switch {
	case p.artefact == "":
		return name, ""
	case p.nested != "" && name != "":
		return p.artefact, p.nested + ": " + name
	}
	return p.artefact, p.nested + name
}

func (p place) fail(name, format string, args ...any) {
	if p.collect != nil {
		p.collect(path.Join(p.dir, name), fmt.Sprintf(format, args...))
		return
	}
	file, entry := p.locate(name)
	p.verifier.fail(file, entry, format, args...)
}

func (p place) lookup(name string) (fstree.Entry, bool) { return p.tree.Lookup(path.Join(p.dir, name)) }

// entries returns the files and links below this folder, with paths relative to it.
func (p place) entries() []fstree.Entry {
	var entries []fstree.Entry
	for _, entry := range p.tree.Entries() {
		if name, below := strings.CutPrefix(entry.Path, strings.TrimPrefix(p.dir+"/", "/")); below && entry.Kind != fstree.Directory {
			entry.Path = name
			entries = append(entries, entry)
		}
	}
	return entries
}

// file returns a regular file that must be here.
func (p place) file(name string) (fstree.Entry, bool) {
	entry, ok := p.lookup(name)
	if !ok {
		p.fail(name, "it is missing")
	} else if entry.Kind != fstree.Regular {
		p.fail(name, "it should be a regular file")
	}
	return entry, ok && entry.Kind == fstree.Regular
}

// read returns a small file that must be here.
func (p place) read(name string) ([]byte, bool) {
	entry, ok := p.file(name)
	if !ok {
		return nil, false
	} else if entry.Content.Size > maxText {
		p.fail(name, "it is larger than %d MiB, which is the limit for such a file", maxText>>20)
		return nil, false
	}
	data, err := entry.Content.ReadAll()
	if err != nil {
		p.fail(name, "%v", err)
		return nil, false
	} else if countItems(data) > maxItems {
		p.fail(name, "it has more than %d items, which is the limit for such a file", maxItems)
		return nil, false
	}
	return data, true
}

// countItems counts commas, but not those in JSON's strings: release.json holds the add-ons' text.
func countItems(data []byte) (items int) {
	if !json.Valid(data) {
		return bytes.Count(data, []byte(","))
	}
	for i, inString := 0, false; i < len(data); i++ {
		switch {
		case data[i] == '\\':
			i++
		case data[i] == '"':
			inString = !inString
		case data[i] == ',' && !inString:
			items++
		}
	}
	return items
}

// says checks a file that holds one line.
func (p place) says(name, want string) {
	if data, ok := p.read(name); ok && string(data) != want+"\n" {
		p.fail(name, "it holds %.100q instead of %q", data, want+"\n")
	}
}

func (p place) link(name, target string) {
	if entry, ok := p.lookup(name); !ok {
		p.fail(name, "it is missing")
	} else if entry.Kind != fstree.SymbolicLink {
		p.fail(name, "it should be a link to %s", target)
	} else if entry.Target != target {
		p.fail(name, "it links to %s instead of %s", entry.Target, target)
	}
}

// sameAs checks that a file is a copy of one in the release folder, if the release has that one.
func (p place) sameAs(name, original string) {
	entry, ok := p.file(name)
	for _, file := range p.release.Files {
		if ok && file.Path == original && file.SHA256 != entry.Content.SHA256 {
			p.fail(name, "it is not the release's %s", original)
		}
	}
}

func (v *verifier) hash(content fstree.Content) (string, error) {
	hash := sha256.New()
	err := content.CopyTo(v.interruptible(hash))
	return hex.EncodeToString(hash.Sum(nil)), err
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (v *verifier) interruptible(w io.Writer) io.Writer {
	return writerFunc(func(p []byte) (int, error) {
		if err := v.ctx.Err(); err != nil {
			return 0, err
		}
		return w.Write(p)
	})
}

// randomAccess calls use with the content of a place's file.
func randomAccess(content fstree.Content, use func(*io.SectionReader) error) error {
	file, err := content.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	return use(io.NewSectionReader(file.(io.ReaderAt), 0, content.Size))
}

type sectionFile struct{ *io.SectionReader }

func (sectionFile) Close() error { return nil }

func section(r io.ReaderAt, offset, size int64) fstree.Content {
	return fstree.Content{Size: size, Open: func() (io.ReadCloser, error) { return sectionFile{io.NewSectionReader(r, offset, size)}, nil }}
}
