package gzsplice

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"math/rand/v2"
	"runtime"
	"testing"

	"hyperpack/internal/lib/fstree"
)

// text returns bytes with repeats both near and far, so that a wrong reference back would show.
func text(random *rand.Rand, size int) []byte {
	data := make([]byte, 0, size+64)
	for len(data) < size {
		data = append(data, bytes.Repeat([]byte{byte(random.IntN(8)), byte(random.IntN(8)), 'x'}, 1+random.IntN(20))...)
	}
	return data[:size]
}

func compress(t *testing.T, parts []fstree.Content, blocks Blocks) []byte {
	t.Helper()
	var out bytes.Buffer
	z, err := NewWriter(&out, blocks)
	for _, part := range parts {
		err = errors.Join(err, z.WriteContent(part))
	}
	if err := errors.Join(err, z.Close()); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestAnyMixOfFilesIsOneValidMember(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	small, exact, odd, stored := text(random, 5000), text(random, bigFile), text(random, bigFile+12345), fstree.Bytes(text(random, bigFile+1))
	stored.Compressed = true
	kinds := []fstree.Content{fstree.Bytes(nil), fstree.Bytes(small), fstree.Bytes(exact), fstree.Bytes(odd), stored}
	kept := func(content fstree.Content) (fstree.Content, error) {
		var blocks bytes.Buffer
		err := Deflate(&blocks, content)
		return fstree.Bytes(blocks.Bytes()), err
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, order := range [][]int{{}, {2}, {1, 3, 1, 4, 1}, {4, 2, 0, 3}} {
		var parts []fstree.Content
		var want bytes.Buffer
		for _, kind := range order {
			parts = append(parts, kinds[kind])
			if err := kinds[kind].CopyTo(&want); err != nil {
				t.Fatal(err)
			}
		}
		runtime.GOMAXPROCS(1)
		packed := compress(t, parts, kept)
		runtime.GOMAXPROCS(12)
		if !bytes.Equal(packed, compress(t, parts, nil)) {
			t.Errorf("%v: the bytes depend on the cores, or on where the blocks come from", order)
		}
		source := bytes.NewReader(packed)
		plain, err := gzip.NewReader(source)
		if err != nil {
			t.Fatal(err)
		}
		plain.Multistream(false)
		if got, err := io.ReadAll(plain); err != nil || !bytes.Equal(got, want.Bytes()) || source.Len() != 0 {
			t.Errorf("%v: read %d of %d bytes with %d left over: %v", order, len(got), want.Len(), source.Len(), err)
		}
	}
}

type fullDisk struct{ room int }

var errFull = errors.New("no room")

func (d *fullDisk) Write(p []byte) (int, error) {
	if d.room -= len(p); d.room < 0 {
		return 0, errFull
	}
	return len(p), nil
}

func TestDeflateReportsEveryFailedWrite(t *testing.T) {
	content := fstree.Bytes(text(rand.New(rand.NewPCG(5, 6)), 3*blockSize+100))
	var whole bytes.Buffer
	if err := Deflate(&whole, content); err != nil {
		t.Fatal(err)
	}
	for _, room := range []int{0, whole.Len() / 2, whole.Len() - 1} {
		if err := Deflate(&fullDisk{room}, content); !errors.Is(err, errFull) {
			t.Errorf("with room for %d of %d bytes: %v", room, whole.Len(), err)
		}
	}
}
