package envfile

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTheFileWinsOverTheEnvironment(t *testing.T) {
	path := filepath.Join(t.TempDir(), "proxy.env")
	t.Setenv(Variable, path)
	t.Setenv("HTTPS_PROXY", "http://proxy.test")
	if err := Load(os.Getenv(Variable)); err != nil || os.Getenv("HTTPS_PROXY") != "http://proxy.test" {
		t.Errorf("with no file: %v, %s", err, os.Getenv("HTTPS_PROXY"))
	}
	const want = "http://me:a=$b'@proxy.test"
	if err := os.WriteFile(path, []byte("# HTTPS_PROXY=no\r\n\r\nHTTPS_PROXY="+want+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := Load(os.Getenv(Variable)); err != nil || os.Getenv("HTTPS_PROXY") != want {
		t.Errorf("%v, %s", err, os.Getenv("HTTPS_PROXY"))
	}
	t.Setenv(Variable, filepath.Dir(path))
	if Load(os.Getenv(Variable)) == nil {
		t.Error("a file that cannot be read is passed over")
	}
}
