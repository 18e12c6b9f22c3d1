package backup

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/client-go/util/keyutil"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// IsKey reports whether a file is one that all control planes share, and that no set-up could make again.
func IsKey(file string) bool {
	name, inPKI := strings.CutPrefix(file, component.PKIDir+"/")
	return file == component.EncryptionFile || inPKI && slices.Contains(component.SharedKeys(), name)
}

// KeysInUse lists the keys without which this control plane's servers would not start again. They run on without the files.
func KeysInUse(m *machine.Machine) (files []string) {
	for _, name := range component.SharedKeys() {
		files = append(files, path.Join(component.PKIDir, name))
	}
	if name, _ := state.ServerFlags(m, component.APIServer).Lookup(render.EncryptionFlag); name == component.EncryptionFile {
		files = append(files, name)
	}
	return files
}

// HoldsKey reports whether the servers could load this text from a key's file. The Secrets' key need only be there,
// since that file may be the operator's own.
func HoldsKey(file, text string) bool {
	switch path.Ext(file) {
	case ".crt":
		return len(pki.Certificates(text)) > 0
	case ".key":
		_, err := keyutil.ParsePrivateKeyPEM([]byte(text))
		return err == nil
	case ".pub":
		_, err := keyutil.ParsePublicKeysPEM([]byte(text))
		return err == nil
	}
	return text != ""
}

// LostKeys returns those of KeysInUse that are missing or damaged. With an etcd of the operator's, its CA does not count.
func LostKeys(m *machine.Machine, ownsEtcd bool) []string {
	return slices.DeleteFunc(KeysInUse(m), func(file string) bool {
		return HoldsKey(file, m.Text(file)) || !ownsEtcd && strings.HasPrefix(file, component.PKIDir+"/etcd/")
	})
}

// checkKeys keeps a backup that lacks a key from displacing those that have it.
func (b *Manifest) checkKeys(m *machine.Machine) error {
	for _, name := range KeysInUse(m) {
		if file := b.File(name); file == nil || !HoldsKey(name, string(file.Data)) {
			return fmt.Errorf("%s is missing or damaged; put it back from an earlier backup", name)
		}
	}
	return nil
}
