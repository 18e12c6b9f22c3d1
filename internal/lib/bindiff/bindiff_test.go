package bindiff

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func apply(old, patch []byte, size int) ([]byte, error) {
	var out bytes.Buffer
	err := Patch(&out, int64(size), bytes.NewReader(old), int64(len(old)), bytes.NewReader(patch))
	return out.Bytes(), err
}

// roundTrip returns a patch that it has seen to work. Without a plan, it is Diff's.
func roundTrip(t testing.TB, p *plan, old, target []byte) []byte {
	t.Helper()
	var patch bytes.Buffer
	if p == nil {
		must(t, Diff(&patch, old, target))
	} else {
		must(t, encode(&patch, p, old, target))
	}
	got, err := apply(old, patch.Bytes(), len(target))
	must(t, err)
	if !bytes.Equal(got, target) {
		t.Fatal("the patch makes other bytes")
	}
	return patch.Bytes()
}

// edit inserts, deletes, repeats and changes a few pieces of b.
func edit(r *rand.Rand, b []byte, edits, alphabet int) []byte {
	b = slices.Clone(b)
	for range edits {
		at := r.IntN(len(b) + 1)
		end := min(at+r.IntN(1<<r.IntN(12)), len(b))
		switch r.IntN(4) {
		case 0:
			b = slices.Insert(b, at, randomBytes(r, r.IntN(40), alphabet)...)
		case 1:
			b = slices.Delete(b, at, end)
		case 2:
			b = slices.Insert(b, r.IntN(len(b)+1), slices.Clone(b[at:end])...)
		case 3:
			copy(b[at:], randomBytes(r, 3, alphabet))
		}
	}
	return b
}

func TestAnyEditIsRebuiltAndCostsLittle(t *testing.T) {
	for seed := range uint64(300) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			alphabet, edits := []int{1, 4, 64, 256}[r.IntN(4)], r.IntN(20)
			old := randomBytes(r, r.IntN(1<<r.IntN(19)), alphabet)
			if patch := roundTrip(t, nil, old, edit(r, old, edits, alphabet)); len(patch) > 24+40*edits {
				t.Errorf("%d edits to %d bytes cost %d bytes", edits, len(old), len(patch))
			}
		})
	}
}

func TestUnrelatedFilesCostAtMostTheirSize(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	noise, text := randomBytes(r, 3*chunkSize+1, 256), []byte(strings.Repeat("some text, and ", 1000))
	for _, c := range []struct {
		old, target []byte
		limit       int
	}{{nil, nil, 16}, {noise, nil, 16}, {nil, noise, len(noise) + 16}, {text, noise, len(noise) + 16}, {noise, text, 100}} {
		if patch := roundTrip(t, nil, c.old, c.target); len(patch) > c.limit {
			t.Errorf("from %d bytes to %d costs %d", len(c.old), len(c.target), len(patch))
		}
	}
}

func TestMovedAddressesArePredicted(t *testing.T) {
	for _, f := range []form{x86, arm64} {
		before, after := toyVersions(rand.New(rand.NewPCG(1, 0)), 3000)
		old, target := link(before, f), link(after, f)
		with, without := roundTrip(t, toyPlan(old, target, f), old.data, target.data), roundTrip(t, nil, old.data, target.data)
		t.Logf("form %d: %d bytes, and %d without prediction", f, len(with), len(without))
		if len(with) > len(without)/4 {
			t.Error("prediction saves too little")
		}
	}
}

// randomPlan returns a valid plan that has nothing to do with the files' contents.
func randomPlan(r *rand.Rand, oldSize, size int) *plan {
	p := &plan{buckets: bucketIndex{size: r.IntN(size), list: r.IntN(size), count: 1 + r.IntN(size/8), stride: 4 + r.IntN(4), step: r.IntN(99), group: r.IntN(9)}}
	for at := r.IntN(9); at < oldSize && len(p.regions) < maxRegions; at += r.IntN(9) {
		g := region{start: at, end: min(at+r.IntN(oldSize), oldSize), form: form(r.IntN(int(forms)))}
		for range r.IntN(maxRules + 1) {
			g.rules = append(g.rules, rule{high: maxAddress >> r.IntN(9), base: r.IntN(99) - 50, newBase: r.IntN(99), relative: r.IntN(2) == 0})
		}
		p.regions, at = append(p.regions, g), g.end
	}
	for to := r.IntN(9); to < size; to += r.IntN(9) {
		from, end := r.IntN(oldSize), oldSize
		if r.IntN(9) == 0 {
			from, end = oldSize+r.IntN(p.buckets.size+1), oldSize+p.buckets.size
		}
		n := min(r.IntN(1<<r.IntN(14)), size-to, end-from)
		p.copies, to = append(p.copies, span{int32(from), int32(to), int32(n)}), to+n
	}
	for from := int32(0); len(p.moves) < 9; from += r.Int32N(1 << r.IntN(27)) {
		s := span{from, r.Int32(), r.Int32N(1 << r.IntN(20))}
		p.moves, from = append(p.moves, s), from+s.n
	}
	return p
}

func TestAWrongPlanCostsOnlyBytes(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			before, after := toyVersions(r, 50)
			old, target := link(before, x86+form(seed%2)).data, link(after, x86+form(seed%2)).data
			roundTrip(t, randomPlan(r, len(old), len(target)), old, target)
		})
	}
}

// sample returns the frozen files. With padding, they are so large that every model has its full size.
func sample(t testing.TB, name string, padded bool) (old, target, patch []byte) {
	read := func(ending string) []byte {
		b, err := os.ReadFile("testdata/format1-" + name + ending)
		must(t, err)
		return b
	}
	if !padded {
		return read(".old"), read(".new"), read(".patch")
	}
	padding := make([]byte, 5<<20)
	return append(read(".old"), padding...), append(read(".new"), padding...), read("-padded.patch")
}

func TestFormat1IsStillRead(t *testing.T) {
	for _, name := range []string{"x86", "arm64"} {
		for _, padded := range []bool{false, true} {
			old, target, patch := sample(t, name, padded)
			if got, err := apply(old, patch, len(target)); err != nil || !bytes.Equal(got, target) {
				t.Errorf("%s, padded: %v: the patch makes other bytes; error: %v", name, padded, err)
			}
		}
	}
}

func TestFailuresAreReported(t *testing.T) {
	old, target, patch := sample(t, "x86", false)
	broken := errors.New("broken")
	_, closed := io.Pipe()
	must(t, closed.Close())
	size, oldSize, whole := int64(len(target)), int64(len(old)), func(b []byte) *bytes.Reader { return bytes.NewReader(b) }
	for name, c := range map[string]struct{ got, want error }{
		"a byte more":        {Patch(io.Discard, size, whole(old), oldSize, whole(append(patch, 0))), ErrDamaged},
		"a smaller old file": {Patch(io.Discard, size, whole(old), oldSize/2, whole(patch)), ErrDamaged},
		"a huge new file":    {Patch(io.Discard, MaxSize+1, whole(old), oldSize, whole(patch)), ErrDamaged},
		"a cut old file":     {Patch(io.Discard, size, whole(old[:100]), oldSize, whole(patch)), io.EOF},
		"a failed read":      {Patch(io.Discard, size, whole(old), oldSize, iotest.ErrReader(broken)), broken},
		"a failed write":     {Patch(closed, size, whole(old), oldSize, whole(patch)), io.ErrClosedPipe},
		"Diff's write":       {Diff(closed, old, target), io.ErrClosedPipe},
	} {
		if !errors.Is(c.got, c.want) {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
	}
}

func TestEveryCutPatchIsRefused(t *testing.T) {
	old, target, patch := sample(t, "x86", false)
	for n := range len(patch)/7 + 1 {
		if _, err := apply(old, patch[:max(len(patch)-1-7*n, 0)], len(target)); !errors.Is(err, ErrDamaged) {
			t.Fatalf("%d bytes short: got %v", 1+7*n, err)
		}
	}
}

func TestTheLargestPlanFitsInMemory(t *testing.T) {
	old := make([]byte, maxListSize)
	p := &plan{
		buckets: bucketIndex{size: maxTableSize, count: maxListSize / 4, stride: 4, group: 16},
		regions: slices.Repeat([]region{{rules: make([]rule, maxRules)}}, maxRegions),
	}
	for i := range int32(maxCopies - 1) {
		p.copies = append(p.copies, span{to: min(i, 1) * (maxListSize - 1)})
		if i < maxMoves {
			p.moves = append(p.moves, span{i * (maxAddress / maxMoves), 0, 1})
		}
	}
	p.copies[0].n = maxListSize - 1
	p.copies = append(p.copies, span{maxListSize, maxListSize - 1, 1})
	var patch bytes.Buffer
	must(t, encode(&patch, p, old, old))

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	must(t, Patch(io.Discard, maxListSize, bytes.NewReader(old), maxListSize, &patch))
	runtime.ReadMemStats(&after)
	if got := (after.TotalAlloc - before.TotalAlloc) >> 20; got >= 80 {
		t.Errorf("Patch allocated %d MiB", got)
	}
}

func FuzzPatch(f *testing.F) {
	old, target, patch := sample(f, "x86", false)
	f.Add(patch, uint16(len(target)))
	for seed := range uint64(8) {
		var patch bytes.Buffer
		must(f, encode(&patch, randomPlan(rand.New(rand.NewPCG(seed, 0)), len(old), 200), old, target[:200]))
		f.Add(patch.Bytes(), uint16(200))
	}
	f.Fuzz(func(t *testing.T, patch []byte, size uint16) {
		got, err := apply(old, patch, int(size))
		if len(got) > int(size) || err == nil && len(got) != int(size) || err != nil && !errors.Is(err, ErrDamaged) {
			t.Errorf("wrote %d of %d bytes; error: %v", len(got), size, err)
		}
	})
}
