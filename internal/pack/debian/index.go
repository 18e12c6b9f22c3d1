package debian

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strconv"
	"strings"

	"hyperpack/internal/lib/fetch"
)

// maxIndex is the limit on an unpacked index. Debian's is 57 MB.
const maxIndex = 256 << 20

// candidate is an index's entry. There are tens of thousands, and few are looked at, so its fields
// stay packed in one string until then.
type candidate struct {
	archive string
	packed  string
}

var candidateFields = [...]string{
	"Package", "Version", "Architecture", "Source", "Filename", "Size", "SHA256", "Priority",
	"Pre-Depends", "Depends", "Provides", "Conflicts", "Breaks",
}

func (c candidate) fields() paragraph {
	var fields paragraph
	for i, value := range strings.SplitN(c.packed, "\x00", len(candidateFields)) {
		fields = append(fields, field{candidateFields[i], value})
	}
	return fields
}

func (c candidate) locked() Package {
	fields := c.fields()
	source, sourceVersion, _ := strings.Cut(fields.get("Source"), " ")
	// A size that does not parse is 0, which Validate refuses.
	size, _ := strconv.ParseInt(fields.get("Size"), 10, 64)
	return Package{
		Name: fields.get("Package"), Version: fields.get("Version"), Arch: fields.get("Architecture"),
		Source: cmp.Or(source, fields.get("Package")), SourceVersion: cmp.Or(strings.Trim(sourceVersion, "()"), fields.get("Version")),
		Archive: c.archive, Path: path.Clean(fields.get("Filename")), Size: size, SHA256: fields.get("SHA256"),
	}
}

// catalogue is every package on offer for one architecture.
type catalogue struct {
	arch   string
	byName map[string][]candidate
	// providers maps a virtual package to the entries that provide it.
	providers map[string][]candidate
}

func newCatalogue(arch string) *catalogue {
	return &catalogue{arch: arch, byName: map[string][]candidate{}, providers: map[string][]candidate{}}
}

func (c *catalogue) read(index io.Reader, archive string) error {
	return readParagraphs(index, func(p paragraph) error {
		var values [len(candidateFields)]string
		for i, name := range candidateFields {
			values[i] = p.get(name)
		}
		entry := candidate{archive: archive, packed: strings.Join(values[:], "\x00")}
		name := entry.packed[:len(values[0])]
		c.byName[name] = append(c.byName[name], entry)
		for provided := range strings.SplitSeq(p.get("Provides"), ",") {
			if end := strings.IndexAny(provided, ":("); end >= 0 {
				provided = provided[:end]
			}
			if provided = strings.Clone(strings.TrimSpace(provided)); provided != "" {
				c.providers[provided] = append(c.providers[provided], entry)
			}
		}
		return nil
	})
}

// readIndex adds the release's main component to the catalogue.
func (c *Client) readIndex(ctx context.Context, r *release, arch string, into *catalogue) error {
	var failure error
	for _, name := range r.indexNames(arch) {
		index, location := r.indexes[name], join(r.address, "dists", r.suite, name)
		locations := []string{location}
		if r.byHash {
			// This name still has the right bytes while the mirror is being updated.
			locations = []string{join(r.address, "dists", r.suite, path.Dir(name), "by-hash/SHA256", index.sha256), location}
		}
		file, err := c.cached(ctx, index, ".index", locations, nil)
		if errors.Is(err, fetch.ErrNotFound) {
			// A mirror need not carry every form that is listed.
			failure = cmp.Or(failure, err)
			continue
		} else if err != nil {
			failure = err
			break
		}
		if err := into.readFile(file, path.Ext(name), r.archive); err != nil {
			return fmt.Errorf("%s: %w", fetch.Redact(location), err)
		}
		return nil
	}
	if failure != nil {
		return advise(failure, "try again later, or "+mirrorHint)
	}
	return fmt.Errorf("%s on the mirror has no main/binary-%s; %s", r.suite, arch, mirrorHint)
}

func (c *catalogue) readFile(name, extension, archive string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	plain, err := decompress(file, extension)
	if err != nil {
		return err
	}
	defer plain.Close()
	limited := &io.LimitedReader{R: plain, N: maxIndex}
	if err = c.read(limited, archive); limited.N == 0 {
		return fmt.Errorf("it unpacks to more than %d MiB", maxIndex>>20)
	}
	return err
}
