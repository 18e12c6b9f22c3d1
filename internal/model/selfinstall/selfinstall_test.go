package selfinstall

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"io"
	"os"
	"strings"
	"testing"
)

func join(t testing.TB, stub string) []byte {
	var file bytes.Buffer
	if err := WriteHead(&file, []byte(stub), sha256.Sum256([]byte("binary"))); err != nil {
		t.Fatal(err)
	}
	return append(file.Bytes(), "the bundle"...)
}

func bundleOf(file []byte) (string, error) {
	r, err := Bundle(bytes.NewReader(file))
	if err != nil {
		return "", err
	}
	data, err := io.ReadAll(r)
	return string(data), err
}

func TestBundle(t *testing.T) {
	oneBlock := elfMagic + strings.Repeat("x", block-len(elfMagic))
	for name, file := range map[string][]byte{
		"a bundle itself":               []byte("the bundle"),
		"a short stub":                  join(t, elfMagic),
		"a stub that needs no zeros":    join(t, oneBlock),
		"a stub with the magic aligned": join(t, oneBlock+magic),
	} {
		if got, err := bundleOf(file); got != "the bundle" || err != nil {
			t.Errorf("%s: got %.20q, %v", name, got, err)
		}
	}
	newer := join(t, elfMagic)
	newer[block+len(magic)+8+3]++
	for want, file := range map[string][]byte{"has format 2": newer, "cut short": newer[:block+10], "no bundle in it": []byte(oneBlock + oneBlock)} {
		if _, err := bundleOf(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFormat1StillOpens(t *testing.T) {
	stored, err := os.Open("testdata/format1.run.gz")
	if err != nil {
		t.Fatal(err)
	}
	defer stored.Close()
	plain, err := gzip.NewReader(stored)
	if err != nil {
		t.Fatal(err)
	}
	data, _ := io.ReadAll(plain)
	file, err := Open(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	if bundle, _ := io.ReadAll(file.Bundle); string(bundle) != "the bundle" || file.BinarySHA256 != sha256.Sum256([]byte("binary")) {
		t.Errorf("got %q with the sum %x", bundle, file.BinarySHA256)
	}
}

func FuzzBundle(f *testing.F) {
	f.Add(join(f, elfMagic))
	f.Fuzz(func(t *testing.T, file []byte) {
		if bundle, err := bundleOf(file); err == nil && !bytes.HasSuffix(file, []byte(bundle)) {
			t.Errorf("%q is not the file's end", bundle)
		}
	})
}
