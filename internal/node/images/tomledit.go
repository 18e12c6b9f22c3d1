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

// withSandboxImage sets the sandbox image in containerd's config.toml. It edits the text, since a TOML
// encoder would drop the operator's comments, and parses the result to prove that nothing else changed.
func withSandboxImage(config, image string) (string, error) {
	want := map[string]any{}
	if err := toml.Unmarshal([]byte(config), &want); err != nil {
		return "", err
	}
	table, key := []string{"plugins", "cri"}, "sandbox_image"
	if version, _ := want["version"].(int64); version == 2 {
		table = []string{"plugins", "io.containerd.grpc.v1.cri"}
	} else if version > 2 {
		table, key = []string{"plugins", "io.containerd.cri.v1.images", "pinned_images"}, "sandbox"
	}
	inner := want
	for _, name := range table {
		if _, present := inner[name]; !present {
			inner[name] = map[string]any{}
		}
		var isTable bool
		if inner, isTable = inner[name].(map[string]any); !isTable {
			return "", fmt.Errorf("%s is not a table", name)
		}
	}
	inner[key] = image

	edited, got := setInTable(config, table, key, image), map[string]any{}
	if toml.Unmarshal([]byte(edited), &got) != nil || !reflect.DeepEqual(got, want) {
		return "", errors.New("it is laid out in a way that hyperkube cannot edit safely")
	}
	return edited, nil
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
	setting := fmt.Sprintf("%s = %q", key, value)

	lines := strings.Split(strings.TrimSuffix(config, newline), newline)
	start := slices.IndexFunc(lines, header.MatchString)
	if start < 0 {
		lines = append(lines, "", "["+strings.Join(names, ".")+"]")
		start = len(lines) - 1
	}
	for i := start + 1; i < len(lines) && !strings.HasPrefix(strings.TrimSpace(lines[i]), "["); i++ {
		if assignment.MatchString(lines[i]) {
			lines[i] = indentOf(lines[i]) + setting
			return strings.Join(lines, newline) + newline
		}
	}
	return strings.Join(slices.Insert(lines, start+1, indentOf(lines[start])+"  "+setting), newline) + newline
}

func indentOf(line string) string { return line[:len(line)-len(strings.TrimLeft(line, " \t"))] }
