package verify_test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"

	"hyperpack/internal/testkit/releasetest"
	"hyperpack/internal/testkit/verifytest"
)

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestHostileArchivesAreRefusedInBoundedMemory(t *testing.T) {
	const bundle = "hyperkube-linux-" + arch + ".tar.zst"
	dist := releasetest.New(t, "").Build("bundle")
	of := func(all ...entry) []byte { return pack(t, bundle, all) }
	special := func(kind byte, name, target string) entry {
		return entry{Header: tar.Header{Typeflag: kind, Name: name, Linkname: target}}
	}
	var huge bytes.Buffer
	must(t, tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "usr/big", Size: 1 << 60}))
	var deep []entry
	for i := range 1000 {
		deep = append(deep, file(fmt.Sprint(i)+strings.Repeat("/a", 500), ""))
	}
	for _, hostile := range []struct {
		want    string
		archive []byte
	}{
		{"not a path inside", of(file("usr/../../x", ""))},
		{"not a path inside", of(file("/etc/x", ""))},
		{"leads outside", of(special(tar.TypeSymlink, "usr/x", "../../y"))},
		{"leads outside", of(special(tar.TypeSymlink, "usr/x", "/etc"))},
		{"not a folder", of(special(tar.TypeSymlink, "usr/x", "y"), file("usr/x/z", ""))},
		{"special file", of(special(tar.TypeLink, "usr/x", "usr/y"))},
		{"special file", of(special(tar.TypeChar, "usr/x", ""))},
		{"twice", of(file("usr/x", "a"), file("./usr/x", "b"))},
		{"longer than", of(file(strings.Repeat("a", 2000), ""))},
		{"entries, or", of(deep...)},
		{"items, which is the limit", of(file("usr/lib/hyperkube/release.json", "{}"), file("usr/lib/hyperkube/contents.json", `{"files":[{}`+strings.Repeat(",{}", 3<<20)+"]}"))},
		{"absurd for its size", compress(t, bundle, &huge)},
		{"absurd for its size", compress(t, bundle, io.LimitReader(zeros{}, 300<<20))},
		{"after its end", append(of(file("usr/x", "")), of(file("usr/y", ""))...)},
		// An empty zstd frame that asks for a window of 2 GiB.
		{"cannot be unpacked", []byte{0x28, 0xb5, 0x2f, 0xfd, 0, 21 << 3, 1, 0, 0}},
	} {
		c := verifytest.NewCopy(t, dist)
		c.Write(bundle, hostile.archive)
		c.Reseal()
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		report := check(t, c.Dir)
		runtime.ReadMemStats(&after)
		wantProblem(t, report, bundle, hostile.want)
		// All that was ever allocated is an upper bound on the peak.
		if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated > 100 {
			t.Errorf("refusing an archive for %q allocated %d MiB", hostile.want, allocated)
		}
	}
}
