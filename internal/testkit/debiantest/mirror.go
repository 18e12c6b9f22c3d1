// Package debiantest serves a small signed Debian mirror on loopback, for tests.
package debiantest

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

// Suite is the suite that a Mirror serves, and Updates and Security are its pockets. Testing is a
// second suite, which a Package names in place of a pocket.
const (
	Suite    = "trixie"
	Updates  = "-updates"
	Security = "-security"
	Testing  = "forky"
)

// FirstDate is the date of a new Mirror's Release files. Each Publish adds an hour.
var FirstDate = time.Date(2025, 9, 1, 12, 0, 0, 0, time.UTC)

// Mirror is an archive at /debian with its security archive at /debian-security.
type Mirror struct {
	// URL is the main archive's address.
	URL string
	// Keyring holds the public key that signs the mirror.
	Keyring []byte
	// ReleaseFields are more lines for the Release files of the next Publish.
	ReleaseFields string

	t        testing.TB
	key      *openpgp.Entity
	date     time.Time
	packages []Package

	mutex    sync.Mutex
	files    map[string][]byte
	tamper   func(path string, content []byte) []byte
	requests int
}

var signing = &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA, Time: func() time.Time { return FirstDate }}

// NewMirror serves the packages for every supported architecture until the test ends.
func NewMirror(t testing.TB, packages ...Package) *Mirror {
	t.Helper()
	key, err := openpgp.NewEntity("Test archive", "", "", signing)
	if err != nil {
		t.Fatal(err)
	}
	var keyring bytes.Buffer
	if err := key.Serialize(&keyring); err != nil {
		t.Fatal(err)
	}
	m := &Mirror{Keyring: keyring.Bytes(), t: t, key: key, date: FirstDate.Add(-time.Hour)}
	m.Publish(packages...)
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	m.URL = server.URL + "/debian"
	return m
}

// Publish adds packages and signs new indexes. As on a real mirror, the file of a package that is
// replaced within its pocket is gone.
func (m *Mirror) Publish(packages ...Package) {
	for _, p := range packages {
		m.packages = slices.DeleteFunc(m.packages, func(old Package) bool { return old.Name == p.Name && old.Pocket == p.Pocket })
		m.packages = append(m.packages, p)
	}
	m.date = m.date.Add(time.Hour)
	files := map[string][]byte{}
	for pocket, root := range map[string]string{"": "/debian", Updates: "/debian", Security: "/debian-security", Testing: "/debian"} {
		suite := Suite + pocket
		if pocket == Testing {
			suite = Testing
		}
		dists := path.Join(root, "dists", suite)
		release := fmt.Sprintf("Codename: %s\nDate: %s\nAcquire-By-Hash: yes\n%sSHA256:\n", suite, m.date.Format(time.RFC1123), m.ReleaseFields)
		for _, arch := range []string{"amd64", "arm64", "ppc64el", "s390x"} {
			var index []byte
			for _, p := range m.packages {
				if p.Pocket == pocket {
					deb, name := p.Deb(arch), fmt.Sprintf("pool/main/%s_%s_%s.deb", p.Name, p.version(), arch)
					files[path.Join(root, name)] = deb
					index = fmt.Appendf(index, "%sFilename: %s\nSize: %d\nSHA256: %x\n\n", p.control(arch), name, len(deb), sha256.Sum256(deb))
				}
			}
			index = gzipped(index)
			folder, sum := "main/binary-"+arch, fmt.Sprintf("%x", sha256.Sum256(index))
			files[path.Join(dists, folder, "Packages.gz")] = index
			files[path.Join(dists, folder, "by-hash/SHA256", sum)] = index
			release += fmt.Sprintf(" %s %d %s/Packages.gz\n", sum, len(index), folder)
		}
		files[path.Join(dists, "InRelease")] = m.sign(release)
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.files = files
}

func (m *Mirror) sign(text string) []byte {
	var signed bytes.Buffer
	writer, err := clearsign.Encode(&signed, m.key.PrivateKey, signing)
	if err != nil {
		m.t.Fatal(err)
	}
	_, _ = writer.Write([]byte(text))
	if err := writer.Close(); err != nil {
		m.t.Fatal(err)
	}
	return signed.Bytes()
}

// Tamper passes a copy of every answer through change, whose nil means 404. Tamper(nil) ends that.
func (m *Mirror) Tamper(change func(path string, content []byte) []byte) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.tamper = change
}

// Requests returns how many requests the mirror has had.
func (m *Mirror) Requests() int {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.requests
}

// ServeHTTP implements http.Handler.
func (m *Mirror) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mutex.Lock()
	m.requests++
	content := m.files[r.URL.Path]
	if m.tamper != nil && content != nil {
		content = m.tamper(r.URL.Path, bytes.Clone(content))
	}
	m.mutex.Unlock()
	if content == nil {
		http.NotFound(w, r)
		return
	}
	_, _ = w.Write(content)
}
