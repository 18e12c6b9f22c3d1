package patch

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// seriesName is the file in which quilt lists a folder's patches.
	seriesName = "series"
	maxSeries  = 1 << 20
)

// addBySeries appends the patches that a folder's series lists, in its order.
func (s *Series) addBySeries(dir string) error {
	series := filepath.Join(dir, seriesName)
	if info, err := os.Stat(series); err != nil {
		return err
	} else if !info.Mode().IsRegular() || info.Size() > maxSeries {
		return fmt.Errorf("%s is not a file of at most %d MiB", series, maxSeries>>20)
	}
	file, err := os.Open(series)
	if err != nil {
		return err
	}
	defer file.Close()
	names, err := parseSeries(file)
	if err != nil {
		return fmt.Errorf("%s: %w", series, err)
	}
	for _, name := range names {
		if err := s.addFile(filepath.Join(dir, name)); err != nil {
			return fmt.Errorf("%s lists %s: %w", series, name, err)
		}
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		name := entry.Name()
		if slices.Contains([]string{".patch", ".diff"}, strings.ToLower(filepath.Ext(name))) && name[0] != '.' && !slices.Contains(names, name) {
			s.Unlisted = append(s.Unlisted, filepath.Join(dir, name))
		}
	}
	return err
}

// parseSeries returns the names in a series. A line has a name, then options for patch(1), then a comment.
func parseSeries(r io.Reader) (names []string, err error) {
	text, err := io.ReadAll(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n") {
		words := strings.Fields(line)
		if at := slices.IndexFunc(words, func(word string) bool { return word[0] == '#' }); at >= 0 {
			words = words[:at]
		}
		if len(words) == 0 {
			continue
		}
		if !filepath.IsLocal(words[0]) {
			return nil, fmt.Errorf("line %d: %q is not inside the folder; move the patch there", i+1, words[0])
		}
		// Parse tells from a patch's own paths whether they have a prefix.
		for _, option := range words[1:] {
			if option != "-p0" && option != "-p1" {
				return nil, fmt.Errorf("line %d: only -p0 or -p1 may follow a patch's name, not %q; "+
					"make the patch again so that it applies as it is, under a name with no space", i+1, option)
			}
		}
		names = append(names, filepath.Clean(words[0]))
	}
	return names, nil
}
