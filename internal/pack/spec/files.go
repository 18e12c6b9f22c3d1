package spec

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileSize limits the spec, and each file that it names but for add-ons.
const maxFileSize = 1 << 20

func readFile(name string) ([]byte, error) { return ReadUpTo(name, maxFileSize) }

// ReadText reads a file as UTF-8 with LF line ends, whichever way an editor saved it.
func ReadText(name string, limit int) (string, error) {
	data, err := ReadUpTo(name, limit)
	if err != nil {
		return "", err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	return strings.ReplaceAll(string(text), "\r\n", "\n"), err
}

// ReadUpTo reads a file, and refuses one that is larger than limit.
func ReadUpTo(name string, limit int) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", name, limit>>20)
	}
	return data, err
}

// Path returns where a path in the spec leads.
func (s *Spec) Path(written string) string {
	if filepath.IsAbs(written) {
		return written
	}
	return filepath.Join(s.Dir, written)
}
