package spec

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/model/component"
)

func parsePrograms(t *testing.T, text string) (*Spec, error) {
	dir := t.TempDir()
	for name, source := range map[string]string{"hello/main.go": "package main\n", "lib/lib.go": "package lib\n", "empty/notes": ""} {
		name = filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(source), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return Parse([]byte(text), dir)
}

func TestProgramsBecomeRows(t *testing.T) {
	s, err := parsePrograms(t, `suffix: acme
components: [kubelet, tool]
images: {hello: {base: scratch}}
programs:
  - {name: tool, package: example.com/tool/v2, version: 2.0.0, separate: true, set: {main.version: v2}}
  - {name: kube-scheduler, dir: hello}
  - {name: hello, dir: hello, image: true}
`)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := s.ComponentNames(), []string{"kube-scheduler", "kubelet", "hello", "tool"}; !slices.Equal(got, want) {
		t.Errorf("the components are %v, want %v", got, want)
	}
	if got, want := s.Images(), []string{"kube-scheduler", "hello", "hyperkube", "pause"}; !slices.Equal(got, want) || s.OnDebian("hello") {
		t.Errorf("the images are %v, want %v, and hello on scratch", got, want)
	}
	if row := s.Row(component.Scheduler); !row.Program || !row.IsStaticPod() || !row.HostLink {
		t.Errorf("the replacement has the row %+v", row)
	}
	if row, tool := s.Row("tool"), s.Changes.Programs[2]; !row.Separate || row.HostLink || tool.Version != "v2.0.0" || tool.Set["main.version"] != "v2" {
		t.Errorf("got %+v with the row %+v", tool, row)
	}
}

func TestBadProgramsAreRefused(t *testing.T) {
	for programs, want := range map[string]string{
		`{dir: hello}`:                                 "needs a name",
		`{name: Hello, dir: hello}`:                    "lower-case letters",
		`{name: ../x, dir: hello}`:                     "lower-case letters",
		`{name: node, dir: hello}`:                     "hyperkube itself uses that name",
		`{name: pause, dir: hello}`:                    "hyperkube itself uses that name",
		`{name: scheduler, dir: hello}`:                "write kube-scheduler to replace it",
		`{name: a, dir: hello}, {name: a, dir: hello}`: "another program has that name",
		`{name: kubelet, dir: hello, separate: true}`:  "cannot be separate",
		`{name: a}`: "either package",
		`{name: a, dir: hello, package: example.com/a}`:   "either package",
		`{name: a, dir: hello, version: v1.0.0}`:          "a folder has no version",
		`{name: a, dir: lib}`:                             "not package main",
		`{name: a, dir: empty}`:                           "has no Go files",
		`{name: a, dir: absent}`:                          "no such file",
		`{name: a, package: ./hello}`:                     "a folder goes under dir",
		`{name: a, package: -toolexec=x.y}`:               "not an import path",
		`{name: a, package: example.com/a@v1.0.0}`:        "under its own key",
		`{name: a, package: example.com/a, version: dev}`: "not a full version",
		`{name: a, package: a.com/a, separate: true}`:     "needs a version",
		`{name: a, dir: hello, set: {version: 1}}`:        "not a variable",
		`{name: a, dir: hello, set: {main.v: "'\""}}`:     "both kinds of quote",
		`{name: a, dir: hello, imgae: true}`:              `"image"`,
	} {
		_, err := parsePrograms(t, "suffix: acme\nprograms: ["+programs+"]")
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "line 2: ") {
			t.Errorf("%s: got %v, want line 2 and %q", programs, err, want)
		}
	}
	if _, err := parsePrograms(t, "programs: [{name: a, dir: hello}]"); err == nil || !strings.Contains(err.Error(), "suffix") {
		t.Errorf("with no suffix: %v", err)
	}
}

func TestBundledComponents(t *testing.T) {
	const all = "coredns metrics-server local-path-provisioner crictl etcdctl etcdutl bridge loopback host-local portmap"
	for text, want := range map[string]string{
		"":                               all,
		"kubernetes: v1.36.3":            all,
		"kubernetes: v1.35.4":            strings.Replace(all, "crictl ", "", 1),
		"components: [kubelet]":          "",
		"components: [CoreDNS, kubelet]": "coredns",
		"suffix: a\nprograms: [{name: coredns, dir: hello}]": strings.TrimPrefix(all, "coredns "),
	} {
		if s, err := parsePrograms(t, text); err != nil || strings.Join(s.Changes.Bundled, " ") != want {
			t.Errorf("%q: got %+v (%v), want %s", text, s, err, want)
		}
	}
	if _, err := parsePrograms(t, "kubernetes: v1.35.4\ncomponents: [crictl]"); err == nil || !strings.Contains(err.Error(), "under programs") {
		t.Errorf("got %v", err)
	}
}
