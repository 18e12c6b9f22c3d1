// Package corefile keeps a mistake in the ConfigMap coredns-custom from stopping the cluster's DNS, and lets a node
// ask CoreDNS about a configuration before it starts with it. It is linked into both CoreDNS and `hyperkube node`.
package corefile

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	// MainDir is where the built-in's pod mounts its own ConfigMap.
	MainDir = "/etc/coredns/main"
	// CustomDir is where it mounts the site's.
	CustomDir = "/etc/coredns/custom"
	// Main is the built-in's Corefile.
	Main = MainDir + "/Corefile"
	// Rejected starts the line in which `coredns -validate` says why it would not start.
	Rejected = "rejected: "
	// LeftOut is in CoreDNS's log before each file that it has started without.
	LeftOut = "Starting without "
)

// Overlay has, for some folders, the files to take in place of those that are there.
type Overlay map[string]map[string]string

// Stage copies the overlay below a folder. It returns one replacer that leads paths there, and one that leads them back.
func (o Overlay) Stage(root string) (forward, back *strings.Replacer, err error) {
	var pairs []string
	for dir := range o {
		pairs = append(pairs, dir+"/", root+dir+"/")
	}
	forward, back = strings.NewReplacer(pairs...), strings.NewReplacer(root, "")
	below, err := os.OpenRoot(root)
	if err != nil {
		return nil, nil, err
	}
	defer below.Close()
	for dir, files := range o {
		if err := below.MkdirAll("."+dir, 0o700); err != nil {
			return nil, nil, err
		}
		for name, text := range files {
			if err := below.WriteFile("."+dir+"/"+name, []byte(forward.Replace(text)), 0o600); err != nil {
				return nil, nil, err
			}
		}
	}
	return forward, back, nil
}

// Config is a Corefile, and the files that it imports from one folder.
type Config struct {
	Text    string
	files   map[string]string
	imports *regexp.Regexp
}

// Read reads a Corefile, and the files that it imports from dir.
func Read(path, dir string) (Config, error) {
	text, err := os.ReadFile(path)
	c := Config{
		Text: string(text), files: map[string]string{},
		imports: regexp.MustCompile(`(?m)^[ \t]*import[ \t]+(` + regexp.QuoteMeta(dir) + `/\S+)[ \t\r]*$`),
	}
	for _, line := range c.imports.FindAllString(c.Text, -1) {
		for _, name := range c.importedBy(line) {
			// CoreDNS itself says why it cannot read one.
			data, _ := os.ReadFile(name)
			c.files[name] = string(data)
		}
	}
	return c, err
}

func (c Config) importedBy(line string) []string {
	names, _ := filepath.Glob(c.imports.FindStringSubmatch(line)[1])
	return names
}

// Equal reports whether no file differs.
func (c Config) Equal(other Config) bool {
	return c.Text == other.Text && maps.Equal(c.files, other.files)
}

// Usable returns the Corefile without the imported files that validate rejects, and the reason for each of those.
// If leaving them all out does not help, it returns the Corefile as it is.
func (c Config) Usable(validate func(text string) error) (text string, leftOut map[string]error) {
	if len(c.files) == 0 || validate(c.Text) == nil || validate(c.importing(nil)) != nil {
		return c.Text, nil
	}
	var kept []string
	leftOut = map[string]error{}
	for _, name := range slices.Sorted(maps.Keys(c.files)) {
		if err := validate(c.importing(append(kept, name))); err != nil {
			leftOut[name] = err
		} else {
			kept = append(kept, name)
		}
	}
	return c.importing(kept), leftOut
}

// importing returns the Corefile with only these of its imports.
func (c Config) importing(kept []string) string {
	return c.imports.ReplaceAllStringFunc(c.Text, func(line string) string {
		var lines []string
		for _, name := range c.importedBy(line) {
			if slices.Contains(kept, name) {
				lines = append(lines, "import "+name)
			}
		}
		return strings.Join(lines, "\n")
	})
}
