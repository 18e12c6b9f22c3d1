package debian

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"
)

// serveRelease serves indexes by their paths below main/. One that is empty is listed, but missing.
func serveRelease(t *testing.T, suite, fields string, indexes map[string]string) *release {
	t.Helper()
	text, files := "Suite: "+suite+"\nDate: Mon, 1 Sep 2025 12:00:00 UTC\n"+fields+"SHA256:\n", fstest.MapFS{}
	for name, index := range indexes {
		text += fmt.Sprintf(" %x %d main/%s\n", sha256.Sum256([]byte(index)), len(index), name)
		if index != "" {
			files["dists/"+suite+"/main/"+name] = &fstest.MapFile{Data: []byte(index)}
		}
	}
	parsed, err := parseRelease([]byte(text), suite)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.FileServerFS(files))
	t.Cleanup(server.Close)
	parsed.address = server.URL
	return parsed
}

// resolveTop returns the packages that "top" needs on s390x, what the user is told, and the error.
func resolveTop(t *testing.T, releases ...*release) string {
	t.Helper()
	told := &notes{}
	client := Client{CacheDir: t.TempDir(), Progress: told}
	packages, err := client.resolveArch(t.Context(), Request{Suite: "s", Packages: []string{"top"}}, releases, "s390x")
	var got string
	for _, p := range packages {
		got += p.Name + "=" + p.Version + " "
	}
	return fmt.Sprint(got, told.text, err)
}

func TestWhichIndexesAreRead(t *testing.T) {
	own, all := "binary-s390x/Packages", "binary-all/Packages"
	top := indexOf("top 1; Depends: data", "data 1")
	for _, test := range []struct {
		fields  string
		indexes map[string]string
		want    string
	}{
		{"Architectures: all s390x\n", map[string]string{own: top, all: indexOf("data 2")}, "data=2 top=1 <nil>"},
		{"Architectures: all s390x\nNo-Support-for-Architecture-all: Packages\n", map[string]string{own: top, all: ""}, "data=1 top=1 <nil>"},
		{"Architectures: s390x\n", map[string]string{own: top, all: ""}, "data=1 top=1 <nil>"},
		{"Architectures: all s390x\n", map[string]string{own: top}, "data=1 top=1 <nil>"},
		{"", map[string]string{own + ".xz": "", own + ".gz": "", own: top}, "data=1 top=1 <nil>"},
		{"", map[string]string{own + ".xz": "", own: ""}, "Packages.xz"},
		{"Architectures: all amd64\n", map[string]string{all: top}, "has no main/binary-s390x"},
	} {
		if got := resolveTop(t, serveRelease(t, "s", test.fields, test.indexes)); !strings.Contains(got, test.want) {
			t.Errorf("%q with %q gave %q, want %q", test.fields, test.indexes, got, test.want)
		}
	}
}

func TestUpdatesMayLackAnArchitecture(t *testing.T) {
	suite := serveRelease(t, "s", "", map[string]string{"binary-s390x/Packages": indexOf("top 1")})
	for fields, want := range map[string]string{
		"Architectures: all amd64\n":   "top=1 s-security does not cover s390x",
		"Architectures: amd64 s390x\n": "top=1 <nil>",
		"":                             "s-security on the mirror has no main/binary-s390x",
	} {
		updates := serveRelease(t, "s-security", fields, map[string]string{"binary-all/Packages": indexOf("top 2")})
		if got := resolveTop(t, suite, updates); !strings.HasPrefix(got, want) {
			t.Errorf("%q gave %q, want %q", fields, got, want)
		}
	}
}
