package runtimeconfig

import (
	"strings"
	"testing"
)

const (
	pause   = "example.test/pause:3"
	oldCRI  = `plugins."io.containerd.grpc.v1.cri"`
	newCRI  = `plugins."io.containerd.cri.v1.runtime"`
	setting = `sandbox_image = "` + pause + `"`
)

// edited returns the files' texts after the assignments, with | between them.
func edited(two bool, assign func(containerd) []assignment, texts string) (string, error) {
	c, results := containerd{Two: two}, strings.Split(texts, "|")
	for i, text := range results {
		parsed, err := parse(text)
		if err != nil {
			return "", err
		}
		c.Files = append(c.Files, file{Path: string(rune(i)), Text: text, parsed: parsed})
	}
	edits, err := c.edits(assign(c))
	for _, each := range edits {
		results[[]rune(each.Path)[0]] = each.New
	}
	return strings.Join(results, "|"), err
}

func sandbox(c containerd) []assignment { return c.setSandbox(pause) }

var sandboxEdits = map[string]string{
	"version = 2\n# mine\n[plugins]\n  [" + oldCRI + "]\n    sandbox_image = \"old\"\n    other = 1\n": "version = 2\n# mine\n[plugins]\n  [" + oldCRI + "]\n    " + setting + "\n    other = 1\n",
	"version = 2\r\n[" + oldCRI + "] # cri\r\n[other]\r\nsandbox_image = 1":                            "version = 2\r\n[" + oldCRI + "] # cri\r\n  " + setting + "\r\n[other]\r\nsandbox_image = 1\r\n",
	"\ufeff[plugins.cri]\n": "\ufeff[plugins.cri]\n  " + setting + "\n",
	"# empty\n":             "# empty\n\n[plugins.cri]\n  " + setting + "\n",
	// The last import with the section replaces the others'.
	"version = 2\n[" + oldCRI + "]\n|[" + oldCRI + ".registry]\n|[debug]\n": "version = 2\n[" + oldCRI + "]\n|[" + oldCRI + ".registry]\n\n[" + oldCRI + "]\n  " + setting + "\n|[debug]\n",
}

func TestTheSandboxImageForContainerd1(t *testing.T) {
	for before, want := range sandboxEdits {
		if got, err := edited(false, sandbox, before); err != nil || got != want {
			t.Errorf("%q became %q, %v", before, got, err)
		}
	}
}

func TestTheSandboxImageForContainerd2(t *testing.T) {
	const pinned = "\n[plugins.\"io.containerd.cri.v1.images\".pinned_images]\n  sandbox = \"old\"\n"
	const old = "[" + oldCRI + "]\nsandbox_image = \"old\"\n"
	for before, added := range map[string]string{
		"# no version\n": pinned, "[plugins.cri]\nsandbox_image = \"old\"\n": pinned, "version = 2\n": pinned,
		"version = 3\n": pinned, "version = 3\n" + old: pinned, "version = 4\n": pinned,
		"version = 2\n" + old: "", "version = 2\n" + old + "|" + old: "", "version = 3\n|" + pinned: "",
	} {
		if got, err := edited(true, sandbox, before); err != nil || got != strings.ReplaceAll(before+added, `"old"`, `"`+pause+`"`) {
			t.Errorf("%q became %q, %v", before, got, err)
		}
	}
}

func TestTheSystemdDriverIsSetBesideTheOtherHandlers(t *testing.T) {
	runc := func(section, driver string) string {
		return "\n[" + section + ".containerd.runtimes.runc]\n  runtime_type = \"" + runcShim + "\"\n\n[" +
			section + ".containerd.runtimes.runc.options]\n  SystemdCgroup = " + driver + "\n"
	}
	const kata = "[" + oldCRI + ".containerd.runtimes.kata]\n"
	for _, each := range []struct {
		two           bool
		before, added string
	}{
		{false, "version = 2\n", oldCRI},
		{false, "version = 2\n" + runc(oldCRI, "false"), ""},
		{false, "version = 2\n|[" + oldCRI + ".registry]\n", oldCRI},
		{true, "version = 2\n", oldCRI},
		{true, "version = 2\n" + kata, oldCRI},
		{true, "version = 3\n", newCRI},
		{true, "# no version\n", newCRI},
		{true, "version = 3\n|" + runc(newCRI, "false"), ""},
	} {
		want := strings.ReplaceAll(each.before, "false", "true")
		if each.added != "" {
			want += runc(each.added, "true")
		}
		got, err := edited(each.two, func(c containerd) []assignment { return c.setSystemdCgroup("runc") }, each.before)
		if err != nil || got != want {
			t.Errorf("%+v became %q, %v", each, got, err)
		}
	}
}

func TestAnEditRefusesWhatItWouldBreak(t *testing.T) {
	for _, config := range []string{
		"version = ",
		"version = 2\nplugins = 1\n",
		"version = 2\nplugins = {\"io.containerd.grpc.v1.cri\" = {sandbox_image = \"old\"}}\n",
		"version = 2\ntext = '''\n[" + oldCRI + "]\n'''\n",
	} {
		if got, err := edited(false, sandbox, config); err == nil {
			t.Errorf("%q became %q", config, got)
		}
	}
}

func FuzzEdits(f *testing.F) {
	for before := range sandboxEdits {
		f.Add(before, false)
		f.Add(before, true)
	}
	f.Fuzz(func(t *testing.T, config string, two bool) {
		once, err := edited(two, sandbox, config)
		if err != nil {
			return
		}
		if twice, err := edited(two, sandbox, once); err != nil || twice != once {
			t.Errorf("%q became %q, and then %q, %v", config, once, twice, err)
		}
	})
}
