package debian

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strings"
)

// maxParagraph is several times Debian's Release file, which is one paragraph.
const maxParagraph = 4 << 20

// paragraph is one stanza of Debian's control format. pault.ag/go/debian's reader is not used: it
// builds a map for each of an index's 70,000 stanzas, has no limits, and minds letter case.
type paragraph []field

type field struct{ name, value string }

// get returns a field's value, with a line break before each continuation line.
func (p paragraph) get(name string) string {
	for _, f := range p {
		if len(f.name) == len(name) && strings.EqualFold(f.name, name) {
			return f.value
		}
	}
	return ""
}

// readParagraphs calls visit for each paragraph, which is valid only during the call. The values of
// one paragraph share their memory.
func readParagraphs(r io.Reader, visit func(paragraph) error) error {
	scanner := bufio.NewScanner(r)
	scanner.Buffer(make([]byte, 64<<10), maxParagraph)
	var text []byte
	var starts []int
	var fields paragraph
	flush := func() error {
		if len(starts) == 0 {
			return nil
		}
		whole := string(text)
		starts, fields = append(starts, len(whole)), fields[:0]
		for i, start := range starts[:len(starts)-1] {
			name, value, _ := strings.Cut(whole[start:starts[i+1]], ":")
			fields = append(fields, field{name, strings.TrimSpace(value)})
		}
		text, starts = text[:0], starts[:0]
		return visit(fields)
	}
	for number := 1; scanner.Scan(); number++ {
		line := scanner.Bytes()
		if number == 1 {
			line = bytes.TrimPrefix(line, []byte("\ufeff"))
		}
		switch {
		case len(bytes.TrimSpace(line)) == 0:
			if err := flush(); err != nil {
				return err
			}
			continue
		case line[0] == '#':
			continue
		case (line[0] == ' ' || line[0] == '\t') && len(starts) > 0:
		case bytes.IndexByte(line, ':') > 0:
			starts = append(starts, len(text))
		default:
			return fmt.Errorf("line %d is not of the form Name: value", number)
		}
		if text = append(append(text, line...), '\n'); len(text) > maxParagraph {
			return fmt.Errorf("line %d: the paragraph is longer than %d MiB", number, maxParagraph>>20)
		}
	}
	if err := scanner.Err(); err != nil {
		return err
	}
	return flush()
}

// readOneParagraph reads a file that holds exactly one paragraph.
func readOneParagraph(data []byte) (paragraph, error) {
	var only paragraph
	count := 0
	err := readParagraphs(bytes.NewReader(data), func(p paragraph) error {
		only, count = p, count+1
		return nil
	})
	if err == nil && count != 1 {
		err = fmt.Errorf("it has %d paragraphs instead of one", count)
	}
	return only, err
}
