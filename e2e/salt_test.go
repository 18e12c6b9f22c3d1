//go:build e2e

package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
)

// renderState does what Salt's default renderer does to a pillar and then to a state: Jinja, then YAML.
const renderState = `
import json, sys, jinja2, yaml
def render(text, **context):
    return yaml.safe_load(jinja2.Template(text, undefined=jinja2.StrictUndefined).render(context))
print(json.dumps(render(sys.argv[2], pillar=render(open(sys.argv[1]).read()))))
`

// saltRecipeRenders runs the manual's state through Salt's two engines. Debian does not package Salt itself.
func (f osForms) saltRecipeRenders(t *testing.T) {
	const python = "/usr/bin/python3" // The one that Debian's modules are installed for.
	testnode.Require(t, python)
	manual, err := os.ReadFile("../docs/vendor/os-images.md")
	must(t, err)
	recipe := regexp.MustCompile("(?s)## Salt.*?```yaml\n(.*?)```").FindSubmatch(manual)
	if recipe == nil {
		t.Fatal("the manual has no Salt state")
	}
	rendered := run(t, python, "-c", renderState, formIn(t, f.first, "*.sls"), string(recipe[1]))
	var states map[string]struct {
		Managed []struct {
			Source     string `json:"source"`
			SourceHash string `json:"source_hash"`
		} `json:"file.managed"`
	}
	must(t, json.Unmarshal([]byte(rendered), &states))
	var source, hash string
	for _, argument := range states["/usr/bin/hyperkube"].Managed {
		source, hash = source+argument.Source, hash+argument.SourceHash
	}
	binary, err := os.ReadFile(filepath.Join(dist(t), strings.TrimPrefix(source, "https://files.example/dist/")))
	must(t, err)
	if want := fmt.Sprintf("sha256=%x", sha256.Sum256(binary)); hash != want {
		t.Errorf("the state expects %q of %s, which has %s", hash, source, want)
	}
}
