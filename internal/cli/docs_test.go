package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/spec"
	"hyperpack/internal/testkit/releasetest"
	"hyperpack/release"
)

const readme, changelog = "../../README.md", "../../CHANGELOG.md"

// pages returns the text of the README, the changelog and of each page of the manual, by path.
func pages(t *testing.T) map[string]string {
	paths, err := filepath.Glob("../../docs/*.md")
	must(t, err)
	byReader, err := filepath.Glob("../../docs/*/*.md")
	must(t, err)
	texts := map[string]string{}
	for _, path := range slices.Concat(paths, byReader, []string{readme, changelog}) {
		text, err := os.ReadFile(path)
		must(t, err)
		texts[path] = string(text)
	}
	return texts
}

// blocks returns the manual's fenced blocks whose first line starts with info.
func blocks(t *testing.T, info string) []string {
	var found []string
	for _, text := range pages(t) {
		for _, match := range regexp.MustCompile("(?ms)^```"+regexp.QuoteMeta(info)+"[^\n]*\n(.*?)^```").FindAllStringSubmatch(text, -1) {
			found = append(found, match[1])
		}
	}
	if len(found) == 0 {
		t.Fatalf("the manual has no block %q", info)
	}
	return found
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	all := pages(t)
	for path, text := range all {
		for _, match := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`).FindAllStringSubmatch(text, -1) {
			target := path
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if match[2] != "" && !slices.Contains(anchors(all[target]), match[2]) {
				t.Errorf("%s: %s has no heading %q", path, target, match[2])
			}
		}
		if name := strings.TrimPrefix(path, "../../"); path != readme && !strings.Contains(all[readme], "]("+name+")") {
			t.Errorf("the README does not list %s", name)
		}
	}
}

// anchors returns what GitHub makes of a page's headings.
func anchors(text string) (names []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(text, -1) {
		words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		names = append(names, strings.ReplaceAll(words, " ", "-"))
	}
	return names
}

func TestTheManualsCommandsExist(t *testing.T) {
	command := regexp.MustCompile(`(?m)^(?:build/)?hyperpack ([^#>|&\n]*)`)
	for _, match := range command.FindAllStringSubmatch(strings.ReplaceAll(strings.Join(blocks(t, "sh"), ""), "\\\n", ""), -1) {
		args, err := shellquote.Split(match[1])
		must(t, err)
		// Flags are parsed before help is shown, and the help names the command that was found.
		if out, err := hyperpack(append(args, "--help")...).CombinedOutput(); err != nil || !strings.Contains(string(out), "Usage:\n  hyperpack "+args[0]) {
			t.Errorf("%s: %v\n%s", match[0], err, out)
		}
	}
}

func TestTheManualsSpecsParse(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "namespaces.yaml"), []byte(blocks(t, "yaml namespaces.yaml")[0]), 0o644))
	for _, text := range blocks(t, "yaml hyperpack.yaml") {
		if _, err := spec.Parse([]byte(text), dir); err != nil {
			t.Errorf("%v\n%s", err, text)
		}
	}
}

func TestEveryTargetIsDocumented(t *testing.T) {
	help, err := hyperpack("build", "--help").Output()
	must(t, err)
	for _, name := range release.TargetNames() {
		if !strings.Contains(name, "/") && (!strings.Contains(string(help), name) || !strings.Contains(pages(t)["../../docs/vendor/release-layout.md"], "`"+name+"`")) {
			t.Errorf("the help or the manual lacks the target %s", name)
		}
	}
}

func TestTheManualsRecipesWork(t *testing.T) {
	t.Parallel()
	p := releasetest.New(t, "platforms: [linux/amd64, linux/arm64]")
	// Small programs stand in for a compile, and with no go command on PATH nothing else is tried.
	const prelude = `real=$(command -v hyperpack); PATH=/nowhere
hyperpack() { case "$*" in *"--only bin"*) "$real" "$@" --prebuilt prebuilt;; *) "$real" "$@";; esac; }
`
	cmd := exec.Command("sh", "-ec", prelude+blocks(t, "sh runners")[0]+blocks(t, "sh rebuild")[0])
	cmd.Dir, cmd.Env = p.Dir, append(os.Environ(), "HOME="+p.Dir, "XDG_CACHE_HOME=", "HYPERPACK_SNAPSHOT=", "HYPERPACK_MIRROR="+p.Mirror.URL)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if built, err := releaseinfo.Read(p.Path("dist-r2")); err != nil || built.Revision != 2 || len(built.Platforms) != 2 {
		t.Errorf("got %+v, %v", built, err)
	}
}
