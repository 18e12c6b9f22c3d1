package reflate

import (
	"bytes"
	"compress/flate"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os/exec"
	"testing"
)

// mixed returns text, noise and runs of one byte.
func mixed(random *rand.Rand, size int) (data []byte) {
	for len(data) < size {
		kind := random.IntN(8)
		for range random.IntN(3000) {
			switch kind {
			case 0:
				data = append(data, byte(random.Uint32()))
			case 1:
				data = append(data, 0)
			default:
				data = fmt.Appendf(data, "%s%d ", []string{"pod ", "service-", "node/", "a"}[random.IntN(4)], random.IntN(60))
			}
		}
	}
	return data[:size]
}

func deflate(data []byte, level int) []byte {
	var stream bytes.Buffer
	z, _ := flate.NewWriter(&stream, level)
	_, _ = z.Write(data[:len(data)/2])
	_ = z.Flush()
	_, _ = z.Write(data[len(data)/2:])
	_ = z.Close()
	return stream.Bytes()
}

// splitAndJoin fails the test if Split takes a stream that Join does not give back.
func splitAndJoin(t *testing.T, stream []byte) (plain, recipe []byte, size int64, err error) {
	t.Helper()
	var p, r, joined bytes.Buffer
	if size, err = Split(&p, &r, io.NewSectionReader(bytes.NewReader(stream), 0, int64(len(stream)))); err != nil {
		return nil, nil, 0, err
	}
	plain, recipe = p.Bytes(), r.Bytes()
	if err := Join(&joined, &p, &r); err != nil || !bytes.Equal(joined.Bytes(), stream[:size]) {
		t.Fatalf("Join gave %d other bytes for %d: %v", joined.Len(), size, err)
	}
	return plain, recipe, size, nil
}

func TestEveryCompressorsStreamComesBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, size := range []int{0, 1, 4, 300, 70_000, windowSize + 100_000} {
		data, streams := mixed(random, size), map[string][]byte{}
		for _, level := range []int{flate.HuffmanOnly, flate.NoCompression, 1, 6} {
			streams[fmt.Sprint("Go's level ", level)] = deflate(data, level)
		}
		for _, level := range []string{"-1", "-7"} {
			gzip := exec.Command("gzip", "-n", level)
			gzip.Stdin = bytes.NewReader(data)
			out, err := gzip.Output()
			if err != nil {
				t.Fatal(err)
			}
			streams["gzip "+level] = out[10 : len(out)-8]
		}
		for name, stream := range streams {
			plain, _, got, err := splitAndJoin(t, append(stream, "what follows"...))
			if err != nil || !bytes.Equal(plain, data) || got != int64(len(stream)) {
				t.Errorf("%d bytes by %s: got %d plain bytes from %d of %d: %v", size, name, len(plain), got, len(stream), err)
			}
		}
	}
}

func TestARecipeIsFarSmallerThanItsStream(t *testing.T) {
	stream := deflate(mixed(rand.New(rand.NewPCG(3, 4)), 300_000), 6)
	_, recipe, _, err := splitAndJoin(t, stream)
	if size := len(deflate(recipe, 6)); err != nil || size > len(stream)/2 {
		t.Errorf("the recipe takes %d bytes, and the stream %d: %v", size, len(stream), err)
	}
}

func TestAStreamThatIsCutShortIsRefused(t *testing.T) {
	stream := deflate(mixed(rand.New(rand.NewPCG(5, 6)), 600), 6)
	for size := range len(stream) {
		if _, _, _, err := splitAndJoin(t, stream[:size]); !errors.Is(err, ErrInvalid) {
			t.Fatalf("%d of %d bytes: %v", size, len(stream), err)
		}
	}
}

func FuzzSplit(f *testing.F) {
	for _, level := range []int{0, 1, 6} {
		f.Add(deflate(mixed(rand.New(rand.NewPCG(7, 8)), 500), level))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		if _, _, _, err := splitAndJoin(t, stream); err != nil && !errors.Is(err, ErrInvalid) {
			t.Fatal(err)
		}
	})
}
