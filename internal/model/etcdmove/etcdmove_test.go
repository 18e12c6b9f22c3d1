package etcdmove

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"testing"
)

func TestTheProxyLeadsToAMembersPresentAddress(t *testing.T) {
	member := httptest.NewTLSServer(http.NotFoundHandler())
	defer member.Close()
	root, port := t.TempDir(), netip.MustParseAddrPort(member.Listener.Addr().String()).Port()
	relay := httptest.NewServer(proxy{root, port})
	defer relay.Close()
	transport := member.Client().Transport.(*http.Transport)
	transport.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(relay.URL) }
	transport.TLSClientConfig.ServerName, transport.DisableKeepAlives = "example.com", true
	reaches := func(address string) bool {
		response, err := member.Client().Get("https://" + address)
		return err == nil && response.Body.Close() == nil
	}

	former := fmt.Sprint("127.0.0.2:", port)
	if reaches(former) || !reaches(member.Listener.Addr().String()) {
		t.Error("with no record, an address does not lead to itself")
	}
	file := filepath.Join(root, File)
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(file, []byte(`{"format":1,"data":{"address":"127.0.0.3","peers":{"127.0.0.2":"127.0.0.1"}}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if !reaches(former) {
		t.Error("the former address does not lead to the member")
	}
	other := httptest.NewTLSServer(http.NotFoundHandler())
	defer other.Close()
	if reaches(other.Listener.Addr().String()) {
		t.Error("it connects to another port")
	}
}
