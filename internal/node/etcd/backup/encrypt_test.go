package backup

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/formattest"
)

func newKey(t *testing.T) (*age.X25519Identity, string) {
	key, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	return key, key.Recipient().String()
}

func TestOnlyARecipientsKeyOpensABackup(t *testing.T) {
	first, firstPublic := newKey(t)
	second, secondPublic := newKey(t)
	other, _ := newKey(t)
	hybrid, err := age.GenerateHybridIdentity()
	if err != nil {
		t.Fatal(err)
	}
	for recipients, keys := range map[string]Identities{firstPublic + ", " + secondPublic: {first, second}, hybrid.Recipient().String(): {hybrid}} {
		f := withFolders(controlPlane(t, ""))
		// Set-up has not applied them yet.
		f.Write(component.KubeEnvFile, "KUBE_BACKUP_RECIPIENTS: "+recipients+"\n")
		file := f.backUp("")
		for _, key := range keys {
			if rows, _ := rowsIn(t, f.Machine, Source{file, Identities{other, key}}); len(rows) != 2 || !strings.HasSuffix(file, ".tar.zst.age") {
				t.Errorf("%s has %q", file, rows)
			}
		}
		for message, keys := range map[string]Identities{"pass --identity": nil, "to other keys": {other}} {
			_, err := Source{file, keys}.Read(t.Context(), f.Machine, Sinks{})
			wantError(t, err, message)
		}
	}
}

func TestABrokenKubeEnvNeverMakesABackupPlain(t *testing.T) {
	_, public := newKey(t)
	const key, plain, encrypted = "KUBE_BACKUP_RECIPIENTS", ".tar.zst", ".tar.zst.age"
	for text, want := range map[string]string{
		"NODE_IP: 10.0.0.1\n" + key + ": " + public[1:]:       "line 2: " + key + ": key 1 is no public key",
		key + "='ssh-ed25519 AAAA'":                           "key 1 is no public key",
		key + " " + public:                                    "line 1",
		"NODE_IP: x\n" + strings.ToLower(key) + ": " + public: encrypted,
		"NODE_IP=\"\xf8\r\nexport " + key + "=" + public:      encrypted,
		key + ":\n# Ours\n- " + public + "\nNODE_IP: [":       encrypted,
		"NODE_IP: [\n# " + key + ": " + public:                plain,
		"NODE_IP: wrong\n" + key + ":\nDNS_DOMAIN: also bad":  plain,
	} {
		f := withFolders(controlPlane(t, ""))
		f.Write(component.KubeEnvFile, text)
		file, err := Write(t.Context(), f.Machine, "")
		if want == plain || want == encrypted {
			if err != nil || !strings.HasSuffix(file, want) {
				t.Errorf("%q: got %s, %v", text, file, err)
			}
			continue
		}
		if wantError(t, err, want); len(f.files()) > 0 {
			t.Errorf("%q: it wrote %q", text, f.files())
		}
		// The keys that set-up has applied still encrypt it.
		f.Must(Record{Keep: 2, Recipients: public}.Do(t.Context(), f.Machine))
		if file := f.backUp(""); !strings.HasSuffix(file, encrypted) {
			t.Errorf("%q: got %s", text, file)
		}
	}
}

func TestBackupsThatTheNodeCannotOpenArePrunedAndFound(t *testing.T) {
	_, recipient := newKey(t)
	f := withFolders(controlPlane(t, ""))
	f.backUp("")
	f.Must(Record{Keep: 2, Recipients: recipient}.Do(t.Context(), f.Machine))
	var foreign bytes.Buffer
	encrypted, _, err := encrypt(&foreign, recipient, "another-cluster")
	f.Must(errors.Join(err, encrypted.Close()))
	const kept = state.BackupDir + "/hyperkube-node1-20200101T000000Z.tar.zst.age"
	f.Write(kept, foreign.String())
	f.backUp("")
	want := []string{kept, f.backUp(""), f.backUp("")}
	if diff := cmp.Diff(want, f.files()); diff != "" {
		t.Error(diff)
	}
	f.Delete(f.backUp(f.backUp("/etc/named")))
	if last, _ := Newest(f.Machine); RestoreCommand(last, "--yes") != "hyperkube node restore --yes --identity KEY-FILE "+want[2] {
		t.Error(RestoreCommand(last, "--yes"))
	}
}

func TestAKeyFileAsPeopleSaveIt(t *testing.T) {
	key, public := newKey(t)
	secret := key.String()
	for text, message := range map[string]string{
		"\ufeff# created\r\n\r\n " + secret + " \r\n": "",
		public:                               "holds a public key",
		"":                                   "no secret key",
		secret[:len(secret)-1]:               "damaged",
		"\xff\xfeA\x00G\x00":                 "UTF-16",
		ageMagic + "v1\n":                    "itself encrypted",
		"-----BEGIN AGE ENCRYPTED FILE-----": "itself encrypted",
	} {
		if _, err := parseIdentities(text); message == "" && err != nil {
			t.Error(err)
		} else if message != "" {
			wantError(t, err, message)
		}
	}
	hybrid, _ := age.GenerateHybridIdentity()
	for value, message := range map[string]string{
		secret: "must stay off this machine", public + " " + public[:len(public)-1]: "key 2 is no public key",
		"ssh-ed25519 AAAA": "key 1 is no public key", ",": "give keys", public + " " + hybrid.Recipient().String(): "of one kind",
	} {
		_, err := kubeenv.Parse("kube-env", []byte("KUBE_BACKUP_RECIPIENTS: '"+value+"'\n"))
		if wantError(t, err, message); err != nil && strings.Contains(err.Error(), secret) {
			t.Error("the message has the secret key")
		}
	}
}

// The sample is encrypted to a key that opens nothing else.
func TestTheSecondFormatOpensWhole(t *testing.T) {
	m := &machine.Machine{Root: "testdata"}
	keys, err := ReadIdentities([]string{"testdata/format2.key"})
	whole, readErr := os.ReadFile("testdata/format2.tar.zst.age")
	plain, openErr := open(bytes.NewReader(whole), keys)
	if err := errors.Join(err, readErr, openErr); err != nil {
		t.Fatal(err)
	}
	defer plain.Close()
	archive := tar.NewReader(plain)
	_, _ = archive.Next()
	manifest, _ := io.ReadAll(archive)
	b, err := Source{"/format2.tar.zst.age", keys}.Read(t.Context(), m, Sinks{})
	if err != nil {
		t.Fatal(err)
	}
	formattest.ReadWhole(t, manifest, b)
	if _, cluster := peek(m, "/format2.tar.zst.age"); cluster != b.clusterID() || len(b.Volumes) != 2 {
		t.Errorf("it is of the cluster %q, with %v", cluster, b.Volumes)
	}
	// The files are root's.
	if os.Geteuid() == 0 {
		if rows, _ := rowsIn(t, m, Source{"/format2.tar.zst.age", keys}); !slices.Equal(rows, []string{"the rows of a", "the rows of b"}) {
			t.Errorf("the volumes have %q", rows)
		}
	}
	for i := 0; i < len(whole); i += 37 {
		changed := slices.Clone(whole)
		changed[i] ^= 1
		for _, data := range [][]byte{changed, whole[:i]} {
			if _, err := read(bytes.NewReader(data), keys, Sinks{}); err == nil {
				t.Errorf("a change or a cut at byte %d passed", i)
			}
		}
	}

	m.Root = "testdata/format1-volumes"
	for file, read := range map[string]func() (any, error){
		state.BackupFile.Path:           func() (any, error) { return state.BackupFile.Read(m) },
		state.LastBackupFile.Path:       func() (any, error) { return state.LastBackupFile.Read(m) },
		state.RestoringVolumesFile.Path: func() (any, error) { return state.RestoringVolumesFile.Read(m) },
	} {
		value, err := read()
		if err != nil {
			t.Error(err)
		}
		formattest.ReadWhole(t, []byte(m.Text(file)), map[string]any{"format": 1, "data": value})
	}
}
