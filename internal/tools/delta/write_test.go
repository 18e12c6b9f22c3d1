package delta

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"testing"
	"time"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/gzsplice"
	"hyperpack/internal/lib/pieces"
	"hyperpack/internal/model/bundled"
	"hyperpack/internal/model/delta"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/testkit/treetest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// files are a release's files in installtree.DataDir, or an archive's.
type files map[string][]byte

func (f files) entries() (entries []fstree.Entry) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		entries = append(entries, fstree.File(name, 0o644, fstree.Bytes(f[name])))
	}
	return entries
}

func (f files) tar(date int64) []byte {
	var archive bytes.Buffer
	_ = fstree.WriteTar(&archive, f.entries(), time.Unix(date, 0))
	return archive.Bytes()
}

// layer is compressed as hyperpack's layers are.
func (f files) layer(date int64) []byte {
	var archive bytes.Buffer
	_ = gzsplice.WriteTar(&archive, f.entries(), time.Unix(date, 0), nil)
	return archive.Bytes()
}

func (f files) with(name string, content []byte) files {
	other := maps.Clone(f)
	other[name] = content
	return other
}

// image names its layers by their digests.
func image(layers ...[]byte) []byte {
	blobs := files{}
	for _, layer := range layers {
		blobs[fmt.Sprintf("blobs/sha256/%x", sha256.Sum256(layer))] = layer
	}
	return blobs.tar(0)
}

func (f files) tree(t testing.TB, modules ...releaseinfo.Module) *fstree.Tree {
	release, contents := treetest.Release("v1.37.2"), map[string]fstree.Content{}
	release.Platforms[0].Modules = modules
	for name, content := range f {
		contents[name] = fstree.Bytes(content)
	}
	tree, err := installtree.Tree(installtree.Inputs{
		Release: release, Arch: release.Platforms[0].Arch, Binary: fstree.Text(treetest.Binary(release.Version)),
		Runtime: contents[bundled.ArchiveName], Charts: contents,
	})
	must(t, err)
	return tree
}

// roundTrip returns the delta between two trees, which must give the second from the first.
func roundTrip(t testing.TB, old, next *fstree.Tree) ([]byte, *delta.Delta, *Report) {
	t.Helper()
	var file bytes.Buffer
	dir := t.TempDir()
	report, err := Write(t.Context(), &file, old, next, dir)
	must(t, err)
	d, err := delta.Read(bytes.NewReader(file.Bytes()), bytes.NewReader(file.Bytes()))
	must(t, err)
	base := newPayload(dir)
	defer base.close()
	must(t, base.readTree(old))
	got := files{}
	must(t, d.Rebuild(t.Context(), base.installed(), dir, func(name string, r io.Reader) (err error) {
		got[name], err = io.ReadAll(r)
		return err
	}))
	for _, entry := range next.Entries() {
		if entry.Kind == fstree.Regular {
			want, err := entry.Content.ReadAll()
			if content, rebuilt := got[entry.Path]; err != nil || !rebuilt || !bytes.Equal(content, want) {
				t.Fatalf("%s differs: %v", entry.Path, err)
			}
			delete(got, entry.Path)
		}
	}
	if len(got) > 0 {
		t.Fatalf("it also gives %v", slices.Collect(maps.Keys(got)))
	}
	return file.Bytes(), d, report
}

type generator struct{ *rand.Rand }

func seeded(seed uint64) generator { return generator{rand.New(rand.NewPCG(seed, 25))} }

func (g generator) noise(size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(g.Uint32())
	}
	return data
}

// text compresses to about a third.
func (g generator) text(size int) (data []byte) {
	words := make([]string, 300)
	for i := range words {
		words[i] = fmt.Sprintf("%x ", g.Uint32()>>g.IntN(24))
	}
	for len(data) < size {
		data = append(data, words[g.IntN(len(words))]...)
	}
	return data[:size]
}

func (g generator) edit(data []byte) []byte {
	from := g.IntN(len(data) + 1)
	return slices.Concat(data[:from], g.noise(g.IntN(40)), data[min(from+g.IntN(40), len(data)):])
}

// pair returns two versions of some content: bytes, or archives and compressed streams of further pairs, some damaged.
func (g generator) pair(depth int) (old, next []byte) {
	switch kind := g.IntN(6); {
	case depth == 0 || kind == 0:
		old = [](func(int) []byte){g.noise, g.text, func(size int) []byte { return make([]byte, size) }}[g.IntN(3)](g.IntN(1 << g.IntN(17)))
		next = [][]byte{old, g.edit(old), g.edit(g.edit(old)), g.text(g.IntN(3000))}[g.IntN(4)]
	case kind < 4:
		a, b := g.folders(depth - 1)
		old, next = a.tar(1), b.tar(1+g.Int64N(2))
	default:
		old, next = g.pair(depth - 1)
		old, next = g.gzip(old), g.gzip(next)
	}
	switch g.IntN(24) {
	case 0:
		next = g.edit(next)
	case 1:
		old, next = old[g.IntN(len(old)+1):], next[g.IntN(len(next)+1):]
	case 2:
		old, next = old[:g.IntN(len(old)+1)], next[:g.IntN(len(next)+1)]
	case 3:
		next = slices.Concat(next, old)
	}
	return old, next
}

// folders returns files that are kept, changed, renamed, removed and added.
func (g generator) folders(depth int) (old, next files) {
	old, next = files{}, files{}
	for i := range 1 + g.IntN(4) {
		a, b := g.pair(depth)
		if g.IntN(8) > 0 {
			old[fmt.Sprint("file", i)] = a
		}
		if g.IntN(8) > 0 {
			next[fmt.Sprint("file", i+g.IntN(2))] = b
		}
	}
	return old, next
}

func (g generator) gzip(data []byte) []byte {
	var stream bytes.Buffer
	z, _ := gzip.NewWriterLevel(&stream, []int{0, 1, 6, 6, 6}[g.IntN(5)])
	z.Name = []string{"", "a name"}[g.IntN(2)]
	_, _ = z.Write(data)
	_ = z.Close()
	return stream.Bytes()
}

func TestAnyTwoTreesMakeADeltaThatGivesTheSecond(t *testing.T) {
	t.Parallel()
	unpacked, nested := 0, 0
	for seed := range uint64(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			old, next := seeded(seed).folders(4)
			file, d, _ := roundTrip(t, old.tree(t), next.tree(t))
			for _, source := range d.Sources {
				if source.Path == "" {
					if unpacked++; d.Sources[source.In].Path == "" {
						nested++
					}
				}
			}
			if seed%4 > 0 {
				return
			}
			if again, _, _ := roundTrip(t, old.tree(t), next.tree(t)); !bytes.Equal(again, file) {
				t.Error("the same trees gave other bytes")
			}
			roundTrip(t, next.tree(t), old.tree(t))
		})
	}
	if unpacked < 10 || nested == 0 {
		t.Errorf("the trees are too tame: %d streams were unpacked, %d of them within another", unpacked, nested)
	}
}

func TestWhatTheNodeHasIsNotSent(t *testing.T) {
	t.Parallel()
	g := seeded(1)
	const size = 200_000
	app := files{"app": g.text(size), "data": g.noise(size), "libssl.so.3.1": g.text(size)}
	a, b, fresh := app.layer(1), files{"other": g.noise(size)}.layer(1), files{"new": g.noise(size)}.layer(1)
	renamed := app.with("libssl.so.3.2", g.edit(app["libssl.so.3.1"]))
	delete(renamed, "libssl.so.3.1")
	inner := func(f files) []byte { return files{"before": b, "layer": f.tar(1), "next": a}.tar(1) }
	edited := app.with("app", g.edit(app["app"]))
	for name, test := range map[string]struct {
		old, next files
		news      int
	}{
		"a renamed file":               {files{"a": a}, files{"b": a}, 0},
		"a layer that moved":           {files{"1.tar": image(a, b), "2.tar": image()}, files{"1.tar": image(a), "2.tar": image(b)}, 0},
		"a layer of a file that stays": {files{"1.tar": image(a, b)}, files{"1.tar": image(a, b), "2.tar": image(b)}, 0},
		"one new layer":                {files{"1.tar": image(a)}, files{"1.tar": image(a, fresh)}, len(fresh)},
		"a replaced layer":             {files{"1.tar": image(a, b)}, files{"1.tar": image(a, fresh)}, len(fresh)},
		"an edit within a layer":       {files{"1.tar": image(a, b)}, files{"1.tar": image(edited.layer(2), b)}, 0},
		"a library with a new name":    {files{"1.tar": image(a)}, files{"1.tar": image(renamed.layer(2))}, 0},
		"an archive with no start":     {files{"tail": inner(app)[1000+len(b):]}, files{"tail": inner(edited)[1000+len(b):]}, 0},
		"an archive with no end":       {files{"head": inner(app)[:3*size]}, files{"head": inner(edited)[:3*size]}, 0},
	} {
		_, _, report := roundTrip(t, test.old.tree(t), test.next.tree(t))
		sent := int64(0)
		for _, file := range report.Files {
			sent += file.Sent
		}
		if most := int64(test.news + size/25); sent > most {
			t.Errorf("%s: %d bytes are sent, want at most %d", name, sent, most)
		}
	}
}

func TestTheRuntimeIsUnpackedOnlyForABinaryWithOurCompressor(t *testing.T) {
	g := seeded(2)
	pack := func(f files) files {
		tree, err := fstree.New(f.entries()...)
		var archive bytes.Buffer
		must(t, err)
		must(t, bundled.Write(&archive, tree))
		return files{bundled.ArchiveName: archive.Bytes()}
	}
	programs := files{"containerd": g.text(400_000), "runc": g.text(200_000)}
	changed := programs.with("LICENSE", []byte("terms")).with("runc", g.edit(programs["runc"]))
	old, next := pack(programs), pack(changed)
	ours := releaseinfo.Module{Path: pieces.ZstdModule, Version: "v1.2.3"}
	defer func(linked func() string) { delta.ZstdVersion = linked }(delta.ZstdVersion)
	delta.ZstdVersion = func() string { return ours.Version }
	for _, test := range []struct {
		name     string
		module   releaseinfo.Module
		next     files
		unpacked bool
	}{
		{"the same version", ours, next, true},
		{"another version", releaseinfo.Module{Path: ours.Path, Version: "v1.0.0"}, next, false},
		{"an archive by another compressor", ours, files{bundled.ArchiveName: treetest.Compress(changed.tar(0))}, false},
	} {
		_, d, report := roundTrip(t, old.tree(t, test.module), test.next.tree(t))
		if first := report.Files[0]; path.Base(first.Path) != bundled.ArchiveName ||
			(first.Sent < first.Size/50) != test.unpacked || (d.Zstd != "") != test.unpacked || (len(report.Notes) == 0) != test.unpacked {
			t.Errorf("%s: it needs zstd %q: %+v", test.name, d.Zstd, report)
		}
	}
}

func TestAFileTooLargeToPatchGoesInChunks(t *testing.T) {
	defer func(patched, chunk int64) { maxPatched, chunkSize = patched, chunk }(maxPatched, chunkSize)
	maxPatched, chunkSize = 320<<10, 64<<10
	g := seeded(3)
	old := g.noise(1 << 20)
	for name, test := range map[string]struct {
		next []byte
		news int64
	}{
		"a changed byte":                  {slices.Concat(old[:500_000], []byte{^old[500_000]}, old[500_001:]), 0},
		"bytes that cross chunks' edges":  {slices.Concat(old[:100], g.noise(20_000), old[100:]), 20_000},
		"a part that is cut out":          {slices.Concat(old[:70_000], old[90_000:]), 0},
		"a file that is now small enough": {old[1000:50_000], 0},
	} {
		if file, _, _ := roundTrip(t, files{"db": old}.tree(t), files{"db": test.next}.tree(t)); int64(len(file)) > test.news+10_000 {
			t.Errorf("%s: the delta has %d bytes, of which %d are new", name, len(file), test.news)
		}
	}
}
