package signedfile

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"hyperpack/internal/lib/checksums"
)

func value[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

// frozen was put together with openssl and printf, by the manual's description.
func frozen() []byte { return value(os.ReadFile("testdata/format1.signed")) }

func TestFormat1IsReadWhole(t *testing.T) {
	file := frozen()
	signature, size, err := Read(bytes.NewReader(file), int64(len(file)))
	if err != nil || signature == nil || string(file[:size]) != "the body\n" {
		t.Fatalf("%v, %d, %v", signature, size, err)
	}
	digest := sha256.Sum256(file[:size])
	if !signature.Signs(digest[:]) || !signature.Key.Equal(value(checksums.ReadPublicKey("testdata/format1.pub"))) {
		t.Error("the signature or its key is not the sample's")
	}
	if digest[0]++; signature.Signs(digest[:]) {
		t.Error("it also signs another body")
	}
}

func TestZstdPassesOverTheTrailer(t *testing.T) {
	for _, curve := range []elliptic.Curve{elliptic.P256(), elliptic.P521()} {
		key, body := value(ecdsa.GenerateKey(curve, rand.Reader)), zstd.EncodeTo(nil, []byte("a bundle"))
		digest := sha256.Sum256(body)
		trailer := value(value(Sign(key, digest[:])).Trailer())
		if again := value(value(Sign(key, digest[:])).Trailer()); !bytes.Equal(again, trailer) {
			t.Error("signing twice gave two signatures")
		}
		if plain, err := zstd.DecodeTo(nil, append(body, trailer...)); string(plain) != "a bundle" || err != nil {
			t.Errorf("%q, %v", plain, err)
		}
	}
}

func TestATrailerHasOneForm(t *testing.T) {
	for _, each := range [][3]string{
		{"signature 1\n", "signature 2\n", "has format 2"}, {"signature 1\n", "signature 0\n", "damaged"},
		{"key M", "key N", "damaged"}, {"\nsignature M", "\nsignature !", "damaged"}, {"\n\n\n\n", "\n\nx\n", "damaged"},
	} {
		file := strings.Replace(string(frozen()), each[0], each[1], 1)
		if _, _, err := Read(strings.NewReader(file), int64(len(file))); !strings.Contains(fmt.Sprint(err), each[2]) {
			t.Errorf("%q: %v", each, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(frozen())
	f.Add(frozen()[20:])
	f.Fuzz(func(t *testing.T, file []byte) {
		signature, size, err := Read(bytes.NewReader(file), int64(len(file)))
		var trailer []byte
		if signature != nil {
			trailer = value(signature.Trailer())
			signature.Signs(make([]byte, sha256.Size))
		}
		if err == nil && !bytes.Equal(file[size:], trailer) {
			t.Errorf("%q is neither body nor signature", file[size:])
		}
	})
}
