package images

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// setting is a key of a table in containerd's config.toml.
type setting struct {
	table []string
	key   string
}

// Where the sandbox image is named, by the version of the file that brought the name.
var (
	sandboxV1 = setting{[]string{"plugins", "cri"}, "sandbox_image"}
	sandboxV2 = setting{[]string{"plugins", "io.containerd.grpc.v1.cri"}, "sandbox_image"}
	sandboxV3 = setting{[]string{"plugins", "io.containerd.cri.v1.images", "pinned_images"}, "sandbox"}
)

func (s setting) isIn(settings map[string]any) bool {
	for _, name := range s.table {
		settings, _ = settings[name].(map[string]any)
	}
	return settings[s.key] != nil
}

func (s setting) set(settings map[string]any, value string) error {
	for _, name := range s.table {
		if _, present := settings[name]; !present {
			settings[name] = map[string]any{}
		}
		var isTable bool
		if settings, isTable = settings[name].(map[string]any); !isTable {
			return fmt.Errorf("%s is not a table", name)
		}
	}
	settings[s.key] = value
	return nil
}

// withSandboxImage sets the sandbox image in containerd's config.toml. It edits the text, since a TOML
// encoder would drop the operator's comments, and parses the result to prove that nothing else changed.
func withSandboxImage(config, image string, containerd2 bool) (string, error) {
	want := map[string]any{}
	if err := toml.Unmarshal([]byte(config), &want); err != nil {
		return "", err
	}
	// containerd 2 reads the newest name in a file of any version, and up to 2.2 never the oldest.
	settings := []setting{sandboxV1}
	if containerd2 {
		settings[0] = sandboxV3
	} else if version, _ := want["version"].(int64); version == 2 {
		settings[0] = sandboxV2
	}
	// When it migrates a file, an older name overrides the newest.
	for _, older := range []setting{sandboxV1, sandboxV2} {
		if containerd2 && older.isIn(want) {
			settings = append(settings, older)
		}
	}
	for _, s := range settings {
		if err := s.set(want, image); err != nil {
			return "", err
		}
		config = setInTable(config, s.table, s.key, image)
	}
	if got := (map[string]any{}); toml.Unmarshal([]byte(config), &got) != nil || !reflect.DeepEqual(got, want) {
		return "", errors.New("it is laid out in a way that hyperkube cannot edit safely")
	}
	return config, nil
}

func setInTable(config string, table []string, key, value string) string {
	newline := "\n"
	if strings.Contains(config, "\r\n") {
		newline = "\r\n"
	}
	var patterns, names []string
	for _, name := range table {
		patterns = append(patterns, `\s*["']?`+regexp.QuoteMeta(name)+`["']?\s*`)
		if strings.Contains(name, ".") {
			name = `"` + name + `"`
		}
		names = append(names, name)
	}
	header := regexp.MustCompile(`^\s*\[` + strings.Join(patterns, `\.`) + `\]`)
	assignment := regexp.MustCompile(`^\s*["']?` + key + `["']?\s*=`)
	line := fmt.Sprintf("%s = %q", key, value)

	lines := strings.Split(strings.TrimSuffix(config, newline), newline)
	start := slices.IndexFunc(lines, header.MatchString)
	if start < 0 {
		lines = append(lines, "", "["+strings.Join(names, ".")+"]")
		start = len(lines) - 1
	}
	for i := start + 1; i < len(lines) && !strings.HasPrefix(strings.TrimSpace(lines[i]), "["); i++ {
		if assignment.MatchString(lines[i]) {
			lines[i] = indentOf(lines[i]) + line
			return strings.Join(lines, newline) + newline
		}
	}
	return strings.Join(slices.Insert(lines, start+1, indentOf(lines[start])+"  "+line), newline) + newline
}

func indentOf(line string) string { return line[:len(line)-len(strings.TrimLeft(line, " \t"))] }
