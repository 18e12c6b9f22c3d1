package encryption

import (
	"regexp"
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/testkit/fakenode"
)

func TestANewKeyReadsThenWritesThenIsAlone(t *testing.T) {
	for encrypt, want := range map[bool][]string{
		true:  {"hyperkube new identity", "new hyperkube identity", "new identity"},
		false: {"identity hyperkube new", "identity new hyperkube", "identity new"},
	} {
		n := fakenode.New(t)
		if err := (writeKey{encrypt: encrypt, cipher: "aescbc"}).do(t.Context(), n.Machine); err != nil {
			t.Fatal(err)
		}
		if _, err := WithKey(n.Machine, Key{Name: "new"}, Only); err == nil {
			t.Error("the old key is dropped for one that the node does not have")
		}
		key := Key{Name: "new", Secret: []byte("sixteen bytes ..")}
		for _, use := range []Use{Read, Read, Write, Only, Only} {
			text, err := WithKey(n.Machine, key, use)
			n.Write(component.EncryptionFile, text)
			order := regexp.MustCompile(`identity|name: \w+`).FindAllString(text, -1)
			if got := strings.ReplaceAll(strings.Join(order, " "), "name: ", ""); err != nil || got != want[use] || strings.Contains(text, "secretbox") {
				t.Errorf("use %d gives %q: %v", use, got, err)
			}
			key.Secret = nil
		}
	}
}

func TestAStoredValueNamesItsKey(t *testing.T) {
	for stored, want := range map[string]bool{
		"k8s:enc:secretbox:v1:new:a:b": false, "k8s\x00plain": false, "": false, "k8s:enc:aescbc:v1:newer:a": true, "k8s:enc:": true,
	} {
		if NeedsOtherKey([]byte(stored), "new") != want {
			t.Errorf("%q: want %t", stored, want)
		}
	}
}
