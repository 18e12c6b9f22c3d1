package debian

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	aptComment      = regexp.MustCompile(`(?s:/\*.*?\*/)|(?m:^\s*(//|#).*$)`)
	checkValidUntil = regexp.MustCompile(`(?im)^\s*Acquire::Check-Valid-Until\s+"?(\w+)"?\s*;`)
	// aptFalse are the words that apt takes for false.
	aptFalse = []string{"no", "false", "off", "disable", "without", "0"}
)

// aptAcceptsExpired reports whether the mirror is the host's own, and the host's apt is set up to use
// expired indexes from it, as it is where the mirror is a frozen copy.
func (c *Client) aptAcceptsExpired() (accepts bool) {
	if c.Mirror != "" || c.AptSources == nil {
		return false
	}
	files, _ := fs.Glob(c.AptSources, "apt.conf.d/*")
	for _, name := range append(files, "apt.conf") {
		if extension := path.Ext(name); !aptFileName.MatchString(path.Base(name)) || extension != "" && extension != ".conf" {
			continue
		}
		data, _ := fs.ReadFile(c.AptSources, name) // A file that cannot be read allows nothing.
		for _, match := range checkValidUntil.FindAllStringSubmatch(aptComment.ReplaceAllString(string(data), ""), -1) {
			accepts = slices.Contains(aptFalse, strings.ToLower(match[1]))
		}
	}
	return accepts
}
