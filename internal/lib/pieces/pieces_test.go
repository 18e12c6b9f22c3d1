package pieces

import (
	"bytes"
	"compress/flate"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/lib/bindiff"
)

var old = strings.Repeat("the old file, which a node has. ", 20)

func section(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

func script(all ...Piece) (script []byte) {
	for _, piece := range all {
		script = piece.AppendTo(script)
	}
	return script
}

func build(t *testing.T, dir string, script, literals, data []byte, size int64) ([]byte, error) {
	b := Builder{
		Script: bytes.NewReader(script), Literals: bytes.NewReader(literals), Data: bytes.NewReader(data),
		Sources: []*io.SectionReader{section([]byte(old))}, ScratchDir: dir,
	}
	var out bytes.Buffer
	err := b.Build(t.Context(), &out, size)
	return out.Bytes(), err
}

// example has a piece of each kind but Zstd.
func example(t testing.TB) (_, literals, data, want []byte) {
	var patch, stream bytes.Buffer
	patched := strings.Replace(old, "node", "site", 2)
	z, _ := flate.NewWriter(&stream, 6)
	_, _ = io.WriteString(z, old)
	shelf, err := NewShelf(t.TempDir(), 1<<20)
	if err = errors.Join(err, z.Close(), bindiff.Diff(&patch, []byte(old), []byte(patched))); err != nil {
		t.Fatal(err)
	}
	defer shelf.Close()
	unpacked, err := shelf.Unpack(t.Context(), Deflate, section(stream.Bytes()))
	if err != nil {
		t.Fatal(err)
	}
	content, _ := io.ReadAll(unpacked.Content)
	size, recipe := int64(len(old)), content[unpacked.PlainSize:]
	return script(
			Piece{Op: Copy, Size: 3, Offset: 4}, Piece{Op: Stored, Size: 2},
			Piece{Op: Patch, Size: size, OldSize: size, PatchSize: int64(patch.Len())},
			Piece{Op: Deflate, Size: unpacked.Size, PlainSize: size, RecipeSize: int64(len(recipe))},
			Piece{Op: Copy, Size: size}, Piece{Op: Literal, Size: int64(len(recipe))}),
		recipe, slices.Concat([]byte("er"), patch.Bytes()), slices.Concat([]byte("older"+patched), stream.Bytes())
}

func TestEachKindOfPieceIsBuilt(t *testing.T) {
	script, literals, data, want := example(t)
	if got, err := build(t, t.TempDir(), script, literals, data, int64(len(want))); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAnInvalidScriptIsRefused(t *testing.T) {
	nested := Piece{Op: Deflate, Size: 10, PlainSize: 10}
	for name, all := range map[string][]Piece{
		"too few":          {{Op: Copy, Size: 9}},
		"too many":         {{Op: Copy, Size: 11}},
		"an empty piece":   {{Op: Copy}, {Op: Copy, Size: 10}},
		"an unknown kind":  {{Op: Zstd + 1}},
		"no such source":   {{Op: Copy, Size: 10, Source: 1}},
		"past the source":  {{Op: Copy, Size: 10, Offset: int64(len(old)) - 9}},
		"a huge offset":    {{Op: Patch, Size: 10, Offset: 1<<63 - 1, OldSize: 2}},
		"no literals left": {{Op: Literal, Size: 10}},
		"no recipe":        {nested, {Op: Copy, Size: 10}},
		"too deep":         slices.Repeat([]Piece{nested}, MaxDepth+1),
		"too large":        {{Op: Zstd, Size: 10, PlainSize: MaxUnpacked + 1}},
	} {
		if _, err := build(t, t.TempDir(), script(all...), nil, nil, 10); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAShelfTakesNoMoreThanItsRoom(t *testing.T) {
	var stream bytes.Buffer
	z, _ := flate.NewWriter(&stream, 6)
	_, _ = z.Write(make([]byte, 6000))
	shelf, err := NewShelf(t.TempDir(), 10_000)
	if err = errors.Join(err, z.Close()); err != nil {
		t.Fatal(err)
	}
	defer shelf.Close()
	for _, want := range []error{nil, ErrOpaque} {
		if _, err := shelf.Unpack(t.Context(), Deflate, section(stream.Bytes())); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func FuzzBuild(f *testing.F) {
	script, literals, data, want := example(f)
	f.Add(script, literals, data, uint16(len(want)))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, script, literals, data []byte, size uint16) {
		got, err := build(t, dir, script, literals, data, int64(size))
		if err == nil && len(got) != int(size) || err != nil && !errors.Is(err, ErrDamaged) {
			t.Errorf("got %d of %d bytes: %v", len(got), size, err)
		}
	})
}
