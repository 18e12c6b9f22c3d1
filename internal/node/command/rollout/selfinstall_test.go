package rollout

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"testing"

	"hyperpack/internal/model/selfinstall"
	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/testkit/treetest"
)

func TestNodesGetASelfInstallingFileAsItWasSigned(t *testing.T) {
	w, packed := newWorld(t, base, "cp1"), treetest.Bundle(t, treetest.Release(patch))
	var head bytes.Buffer
	must(t, selfinstall.WriteHead(&head, []byte("\x7fELF"), [sha256.Size]byte{}))
	w.Write("/root/hyperkube.run", head.String()+string(packed))
	file, err := os.Open(w.Path("/root/hyperkube.run"))
	must(t, err)
	defer file.Close()
	b, err := bundle.Verify(t.Context(), file)
	must(t, err)
	_, err = keep(w.Machine, bundle.Opened{Bundle: b, File: file, SHA256: "that of what was verified"})
	wantError(t, err, "it changed meanwhile")
	opened, err := bundle.OpenAll(t.Context(), []bundle.Source{{Location: file.Name()}}, "")
	must(t, err)
	defer opened[0].File.Close()
	kept, err := keep(w.Machine, opened[0])
	must(t, err)
	if whole := w.Text("/root/hyperkube.run"); w.Text(kept.Path()) != whole || kept.SHA256 != fmt.Sprintf("%x", sha256.Sum256([]byte(whole))) {
		t.Errorf("%+v is not the file of %d bytes", kept, len(whole))
	}
}
