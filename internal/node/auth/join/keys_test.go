package join

import (
	"bytes"
	"encoding/base64"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/testkit/fakenode"
)

var sampleText = "abcdef.0123456789abcdef." + strings.Repeat("1", 64) + "." + strings.Repeat("2", 64)

var sampleKeys = Keys{
	Format: 1, Files: map[string][]byte{"ca.key": []byte("a key")}, Members: map[string]string{"node1": "https://192.0.2.11:2379"},
	EtcdPrefix: "/registry", APIServerFlags: []string{"audit-log-path"},
}

func sampleToken(t *testing.T) Token {
	token, err := Parse(kubeenv.Secret(" " + strings.ToUpper(sampleText) + "\r\n"))
	if err != nil || token.Text() != sampleText {
		t.Fatalf("the token does not survive being parsed: %v", err)
	}
	return token
}

func TestKeysOfFormat1Open(t *testing.T) {
	text, err := os.ReadFile("testdata/format1-keys.base64")
	if err != nil {
		t.Fatal(err)
	}
	sealed, _ := base64.StdEncoding.DecodeString(string(text))
	keys, err := sampleToken(t).open(sealed)
	if difference := cmp.Diff(&sampleKeys, keys); err != nil || difference != "" {
		t.Errorf("%v\n%s", err, difference)
	}
}

func TestOnlyItsOwnTokenOpensWhatIsWhole(t *testing.T) {
	token := sampleToken(t)
	sealed, err := token.seal(sampleKeys)
	if _, opening := token.open(sealed); err != nil || opening != nil || bytes.Contains(sealed, []byte("ca.key")) {
		t.Fatalf("sealed as %q: %v, %v", sealed, err, opening)
	}
	otherKey, otherID, workers := token, token, token
	otherKey.Key, otherID.ID, workers.Key = kubeenv.Secret(strings.Repeat("3", 64)), "fedcba", ""
	for _, other := range []Token{otherKey, otherID, workers} {
		if _, err := other.open(sealed); err == nil {
			t.Errorf("%+v opened them", other)
		}
	}
	for i := range sealed {
		changed := bytes.Clone(sealed)
		changed[i]++
		_, cut := token.open(sealed[:i])
		if _, err := token.open(changed); err == nil || cut == nil {
			t.Errorf("damage at byte %d went unnoticed", i)
		}
	}
}

func TestKeysReplaceAllThatANodeHad(t *testing.T) {
	from, to := fakenode.New(t), fakenode.New(t)
	var keys Keys
	if keys.ReadFiles(from.Machine) == nil {
		t.Error("a node with no CA has keys to share")
	}
	for _, path := range SharedPaths() {
		to.Write(path, "stale")
		if !strings.HasSuffix(path, secretsKey) {
			from.Write(path, "of "+path)
		}
	}
	if err := keys.ReadFiles(from.Machine); err != nil {
		t.Fatal(err)
	}
	if err := to.Apply(t.Context(), keys.Install()...); err != nil {
		t.Fatal(err)
	}
	for _, path := range SharedPaths() {
		if file := to.Files()[path]; to.Text(path) != from.Text(path) || strings.HasSuffix(path, ".key") && !strings.HasPrefix(file, "-rw-------") {
			t.Errorf("%s is %q", path, file)
		}
	}
}
