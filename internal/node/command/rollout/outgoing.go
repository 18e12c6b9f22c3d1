package rollout

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/google/renameio/v2"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/node/state"
)

// keep copies a bundle, since its own file may be a download, or be gone before the last node's turn.
func keep(m *machine.Machine, b bundle.Opened) (kept state.RolloutBundle, err error) {
	info, err := b.File.Stat()
	if err != nil {
		return kept, err
	}
	space, spaceErr := m.Space(state.RolloutDir)
	if err := errors.Join(spaceErr, checkRoom(space.Free, info.Size()), os.MkdirAll(m.Path(state.OutgoingDir), 0o700)); err != nil {
		return kept, err
	}
	pending, err := renameio.NewPendingFile(m.Path(state.OutgoingDir+"/bundle"), renameio.WithTempDir(m.Path(state.OutgoingDir)))
	if err != nil {
		return kept, err
	}
	defer pending.Cleanup() //nolint:errcheck // The copy's own error is the one to report.
	hash := sha256.New()
	if kept.Size, err = io.Copy(io.MultiWriter(pending, hash), io.NewSectionReader(b.File, 0, info.Size())); err != nil {
		return kept, err
	}
	if fmt.Sprintf("%x", hash.Sum(nil)) != b.SHA256 {
		return kept, errors.New("it changed meanwhile; try again")
	}
	if kept.ID, kept.SHA256, kept.Name = b.ID, b.SHA256, "bundle"; b.Delta != nil {
		kept.BaseID, kept.BaseName = b.BaseID(), b.Delta.From.String()
	}
	if err := errors.Join(pending.CloseAtomicallyReplace(), os.MkdirAll(m.Path(kept.Dir()), 0o700)); err != nil {
		return kept, err
	}
	description, err := b.Release.Encode()
	if err == nil {
		_, err = m.WriteFile(kept.Dir()+"/"+releaseinfo.FileName, description, 0o600)
	}
	if err != nil {
		return kept, err
	}
	if b.Signed != nil {
		kept.Name = b.Signed.Name
		for name, data := range map[string][]byte{checksums.FileName: b.Signed.List, checksums.SignatureName: b.Signed.Signature} {
			if _, err := m.WriteFile(kept.Dir()+"/"+name, data, 0o600); err != nil {
				return kept, err
			}
		}
	}
	return kept, os.Rename(m.Path(state.OutgoingDir+"/bundle"), m.Path(kept.Path()))
}

// keptReleases reads what keep has stored of each bundle. Without it, a node is treated as if its servers restart.
func keptReleases(m *machine.Machine, bundles map[string]state.RolloutBundle) map[string]*releaseinfo.Release {
	releases := map[string]*releaseinfo.Release{}
	for arch, b := range bundles {
		releases[arch], _ = releaseinfo.Read(m.Path(b.Dir()))
	}
	return releases
}

// tidy removes the request with its files, and any bundle that an earlier release's rollout has left. An install that still runs has its own open.
func tidy(m *machine.Machine) {
	for _, name := range append(m.Glob(state.RolloutDir+"/*.tar.zst"), state.OutgoingDir) {
		if err := os.RemoveAll(m.Path(name)); err != nil {
			m.Notef("warning: %v", err)
		}
	}
}
