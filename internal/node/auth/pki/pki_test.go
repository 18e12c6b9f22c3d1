package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/keyutil"

	"hyperpack/internal/model/component"
	"hyperpack/internal/testkit/fakenode"
)

var issued = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fullSet returns a machine with every pair: the CAs last ten years, the others one.
func fullSet(t *testing.T) (m *fakenode.Node, dir string) {
	m = fakenode.New(t)
	m.Pass(issued.Sub(m.Clock.Now()))
	dir = m.Path(component.PKIDir)
	must(t, os.MkdirAll(filepath.Join(dir, "etcd"), 0o755))
	must(t, os.WriteFile(filepath.Join(dir, "sa.key"), nil, 0o600))
	for _, p := range pairs {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		must(t, err)
		template := &x509.Certificate{NotBefore: issued, NotAfter: issued.AddDate(1, 0, 0), DNSNames: []string{"*.example.test"}, IPAddresses: []net.IP{{192, 0, 2, 1}}}
		if p.ca == "" {
			template.NotAfter = issued.AddDate(10, 0, 0)
		}
		der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
		must(t, err)
		keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, p.name+".key"), keyPEM, 0o600))
		must(t, os.WriteFile(filepath.Join(dir, p.name+".crt"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o644))
	}
	return m, dir
}

func TestSurvey(t *testing.T) {
	for name, each := range map[string]struct {
		days        int
		names       []string
		remove      string
		move        [2]string
		outsideEtcd bool
		count       int
		want        string
	}{
		"all is well":       {days: 300, names: []string{"*.example.test", "192.0.2.1"}, want: "map[]"},
		"near the end":      {days: 310, count: 7, want: "apiserver:it expires on 2031-01-01"},
		"without etcd's":    {days: 310, outsideEtcd: true, count: 3, want: "front-proxy-client:"},
		"the clock was set": {days: -1, count: 7, want: "the clock was ahead"},
		"a new address":     {names: []string{"192.0.2.2"}, count: 1, want: "apiserver:it does not cover 192.0.2.2"},
		"a lost key":        {remove: "etcd/peer.key", count: 1, want: "etcd/peer:it is missing"},
		"another's key":     {move: [2]string{"sa.key", "apiserver.key"}, count: 2, want: "apiserver:it is damaged"},
		"a lost CA":         {remove: "ca.crt", want: "ca.crt is gone"},
		"a broken CA":       {remove: "etcd/ca.key", want: "etcd/ca cannot be used"},
	} {
		m, dir := fullSet(t)
		if each.remove != "" {
			must(t, os.Remove(filepath.Join(dir, each.remove)))
		}
		if each.move[0] != "" {
			must(t, os.Rename(filepath.Join(dir, each.move[0]), filepath.Join(dir, each.move[1])))
		}
		names := map[string][]string{"apiserver": each.names}
		_, reasons, err := Inspect(m.Machine).survey(names, !each.outsideEtcd, issued.AddDate(0, 0, each.days))
		if got := fmt.Sprint(reasons, err); len(reasons) != each.count || !strings.Contains(got, each.want) {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestExpiringTellsCAsFromTheRest(t *testing.T) {
	m, _ := fullSet(t)
	if err := Expiring(m.Machine, RenewBefore, false, true); err != nil {
		t.Error(err)
	}
	m.Pass(335 * 24 * time.Hour)
	if err := Expiring(m.Machine, RenewBefore, false, true); err == nil || !strings.Contains(err.Error(), "apiserver.crt expires") {
		t.Error(err)
	}
	if err := Expiring(m.Machine, RenewBefore, true, true); err != nil {
		t.Error(err)
	}
}
