package lock

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/minor"
	"hyperpack/internal/pack/spec"
)

// format1 returns a lock as the first release wrote it. Every later release must read it whole.
func format1(t testing.TB) string {
	data, err := os.ReadFile("testdata/format1.lock")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func decode(t *testing.T, text string) *Lock {
	t.Helper()
	l, err := Decode(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestFormat1IsReadWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), FileName)
	if err := decode(t, format1(t)).Write(path); err != nil {
		t.Fatal(err)
	}
	if written, err := os.ReadFile(path); err != nil || string(written) != format1(t) {
		t.Errorf("it was written back as %s (%v)", written, err)
	}
}

func TestLocksAsPeopleSaveThem(t *testing.T) {
	clean := format1(t)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "BOM": "\ufeff" + clean, "UTF-16": utf16,
		"blank lines": strings.ReplaceAll(clean, "\n", "\n\n"),
	} {
		if !reflect.DeepEqual(decode(t, text), decode(t, clean)) {
			t.Errorf("%s: the lock came out differently", name)
		}
	}
}

func TestBadLocksAreRefused(t *testing.T) {
	clean := format1(t)
	for text, want := range map[string]string{
		clean[:len(clean)/2]:                 "not valid JSON",
		"{}":                                 "no format number",
		`{"format": 2, "date": 1}`:           "newer hyperpack",
		strings.Repeat("[", 1<<20):           "not valid JSON",
		strings.Repeat(" ", maxSize) + clean: "at most 16 MiB",
		strings.Replace(clean, `"3.10.2"`, `"3 -X a=b"`, 1):  "not a version",
		strings.Replace(clean, ` h1:`, `\nreplace h1:`, 1):   "not a line of go.sum",
		strings.Replace(clean, `"sha256:`, `"sha256:../`, 1): "image ",
		strings.Replace(clean, `"pool/`, `"../../pool/`, 1):  "../../pool",
	} {
		if _, err := Decode(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestChanges(t *testing.T) {
	old, current := decode(t, format1(t)), decode(t, format1(t))
	current.Go.Toolchain, current.Images = "go1.99.0", nil
	want := []Change{
		{Kind: "image", Name: "example.test/app:v1 (linux/amd64)", Old: old.Images[0].Digest.String()},
		{Kind: "toolchain", Name: "Go", Old: old.Go.Toolchain, New: "go1.99.0"},
	}
	if got := Changes(old, current); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(format1(f))
	f.Fuzz(func(t *testing.T, text string) {
		if l, err := Decode(strings.NewReader(text)); err == nil && len(Changes(l, l)) > 0 {
			t.Error("a lock differs from itself")
		}
	})
}

func TestASpecThatNamesNoVersionKeepsTheLocks(t *testing.T) {
	for _, each := range []struct {
		spec, pinned string
		update       bool
		want         string
	}{
		{"", "v1.37.2", false, "v1.37.2 with crictl"},
		{"", "v1.35.4", false, "v1.35.4"},
		{"", "v1.35.4", true, minor.Default + " with crictl"},
		{"", "", false, minor.Default + " with crictl"},
		{"kubernetes: v1.36.3", "v1.37.2", false, "v1.36.3 with crictl"},
		{"", "v1.34.1", false, "`hyperpack lock --update` moves it"},
		{"", "v1.34.1", true, minor.Default + " with crictl"},
	} {
		dir, pins := t.TempDir(), decode(t, format1(t))
		if pins.Go.Kubernetes = each.pinned; each.pinned == "" {
			pins.Go = nil
		}
		file := filepath.Join(dir, spec.FileName)
		if err := errors.Join(os.WriteFile(file, []byte(each.spec), 0o644), pins.Write(filepath.Join(dir, FileName))); err != nil {
			t.Fatal(err)
		}
		s, _, err := WithSpec(file, each.update)
		got := fmt.Sprint(err)
		if err == nil {
			if got = s.Kubernetes; s.Has(component.Crictl) {
				got += " with crictl"
			}
		}
		if !strings.HasSuffix(got, each.want) {
			t.Errorf("%+v gives %s", each, got)
		}
	}
}
