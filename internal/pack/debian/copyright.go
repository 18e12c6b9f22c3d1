package debian

import "strings"

// Copyright is what a copyright file in Debian's machine-readable format says about licences.
type Copyright struct {
	// Synopses holds the first line of the License field of each Files paragraph, such as "GPL-2+ or Expat".
	Synopses []string
	// Texts holds each licence's wording, under its synopsis in lower case.
	Texts map[string]string
}

// ParseCopyright reads a copyright file. It reports false for one of free form, which Debian allows too.
func ParseCopyright(text string) (Copyright, bool) {
	copyright := Copyright{Texts: map[string]string{}}
	err := readParagraphs(strings.NewReader(text), func(p paragraph) error {
		synopsis, wording, _ := strings.Cut(p.get("License"), "\n")
		synopsis = strings.TrimSpace(synopsis)
		if synopsis != "" && p.get("Files") != "" {
			copyright.Synopses = append(copyright.Synopses, synopsis)
		}
		// A name such as "public-domain" may come with other words each time.
		if key := strings.ToLower(synopsis); wording != "" {
			if wording = unfold(wording); !strings.Contains(copyright.Texts[key], wording) {
				copyright.Texts[key] += wording + "\n"
			}
		}
		return nil
	})
	return copyright, err == nil && len(copyright.Synopses) > 0
}

// unfold undoes what the control format does to a text: a space before each line, and a dot for an empty one.
func unfold(value string) string {
	var text strings.Builder
	for line := range strings.Lines(value) {
		if line = strings.TrimSpace(line); line != "." {
			text.WriteString(line)
		}
		text.WriteByte('\n')
	}
	return text.String()
}
