package rollout

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/google/renameio/v2"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/node/release/trust"
	"hyperpack/internal/node/state"
)

const (
	// WorkFlag is the flag of `hyperkube node rollout` by which its unit calls Work.
	WorkFlag    = "work"
	rolloutUnit = "hyperkube-rollout"
	// startLock is held from the look for a rollout until the unit of this one is there.
	startLock machine.Lock = "/run/hyperkube/rollout.lock"
)

func rolloutJob(m *machine.Machine) job {
	return job{m: m, host: local{m}, unit: rolloutUnit, interval: time.Second, silence: 10 * time.Second}
}

func controls(j job) string {
	return fmt.Sprintf("`tail -f %s` follows it, and `systemctl stop %s` stops it", j.log(), j.unit)
}

// Check refuses a node that cannot roll out now.
func Check(ctx context.Context, m *machine.Machine) error {
	if _, err := controlPlane(m); err != nil {
		return err
	}
	j := rolloutJob(m)
	now, _, err := j.look(ctx, 0)
	if err == nil && now.runs() {
		return errors.New("a rollout is under way; " + controls(j))
	}
	return err
}

func controlPlane(m *machine.Machine) (*state.Node, error) {
	node, err := state.Read(m)
	switch {
	case err != nil:
		return nil, err
	case !node.ControlPlane:
		return nil, errors.New("this node is a worker; run this on a control-plane node")
	case desired.ProfileOf(node).ByKubeadm:
		return nil, errors.New("kubeadm manages this cluster; run `hyperkube node install` and `kubeadm upgrade` on each node")
	}
	return node, nil
}

// Start keeps the bundles where the rollout finds them, fills them into the request, and starts its unit.
// The keys, if there are any, are those that the bundles were checked with.
func Start(ctx context.Context, m *machine.Machine, request Request, bundles []bundle.Opened, keys trust.Keys) (err error) {
	held, err := m.TryLock(startLock)
	if errors.Is(err, machine.ErrLocked) {
		return errors.New("another rollout is starting")
	} else if err != nil {
		return err
	}
	defer held.Close()
	if err := Check(ctx, m); err != nil {
		return err
	}
	request.Tag, request.Kubernetes, request.Bundles = bundles[0].Release.Tag, bundles[0].Release.Kubernetes, map[string]Bundle{}
	// A rollout that was killed has left its bundles.
	if err := errors.Join(os.RemoveAll(m.Path(outgoing)), os.MkdirAll(m.Path(outgoing), 0o700)); err != nil {
		return err
	}
	var starting bool
	defer func() {
		if err != nil && !starting {
			tidy(m)
		}
	}()
	if request.Signed = len(keys) > 0; request.Signed {
		if err := keys.Write(m, keysFile); err != nil {
			return err
		}
	}
	for _, b := range bundles {
		arch := b.Platform().Arch
		if _, twice := request.Bundles[arch]; twice || b.Release.Tag != request.Tag {
			return fmt.Errorf("name one release's bundles, one for each architecture; %s for %s does not fit", b.Release.Tag, arch)
		}
		if request.Bundles[arch], err = keep(ctx, m, b); err != nil {
			return fmt.Errorf("copying the bundle to %s: %w", Dir, err)
		}
	}
	j := rolloutJob(m)
	if _, err := j.run(ctx, clearJob); err != nil {
		return err
	}
	if err := requestFile.Write(m, request); err != nil {
		return err
	}
	starting = true
	return j.start(ctx, request.Program, "node", "rollout", "--"+WorkFlag)
}

// keep copies a bundle, since its own file may be a download, or be gone before the last node's turn.
func keep(ctx context.Context, m *machine.Machine, b bundle.Opened) (kept Bundle, err error) {
	info, err := b.File.Stat()
	if err != nil {
		return kept, err
	}
	space, spaceErr := m.Space(Dir)
	if err := errors.Join(spaceErr, checkRoom(space.Free, info.Size()), os.MkdirAll(m.Path(outgoing), 0o700)); err != nil {
		return kept, err
	}
	pending, err := renameio.NewPendingFile(m.Path(outgoing+"/bundle"), renameio.WithTempDir(m.Path(outgoing)))
	if err != nil {
		return kept, err
	}
	defer pending.Cleanup() //nolint:errcheck // The copy's own error is the one to report.
	hash := sha256.New()
	if kept.Size, err = io.Copy(io.MultiWriter(pending, hash), io.NewSectionReader(b.File, 0, info.Size())); err != nil {
		return kept, err
	}
	if copied, err := bundle.Verify(ctx, pending); err != nil || copied.ID != b.ID {
		return kept, errors.Join(errors.New("it changed meanwhile; try again"), ctx.Err())
	}
	kept.ID, kept.SHA256, kept.Name = b.ID, fmt.Sprintf("%x", hash.Sum(nil)), "bundle"
	if err := errors.Join(pending.CloseAtomicallyReplace(), os.MkdirAll(m.Path(kept.dir()), 0o700)); err != nil {
		return kept, err
	}
	if b.Signed != nil {
		kept.Name = b.Signed.Name
		for name, data := range map[string][]byte{checksums.FileName: b.Signed.List, checksums.SignatureName: b.Signed.Signature} {
			if _, err := m.WriteFile(kept.dir()+"/"+name, data, 0o600); err != nil {
				return kept, err
			}
		}
	}
	return kept, os.Rename(m.Path(outgoing+"/bundle"), m.Path(kept.path()))
}

// tidy removes the bundles, and any that an earlier release's rollout has left. An install that still runs has its own open.
func tidy(m *machine.Machine) {
	for _, name := range append(m.Glob(Dir+"/*"+bundleSuffix), outgoing) {
		if err := os.RemoveAll(m.Path(name)); err != nil {
			m.Notef("warning: %v", err)
		}
	}
}

// Follow shows the progress of the rollout that Start began, and fails if that does.
func Follow(ctx context.Context, m *machine.Machine) error {
	j := rolloutJob(m)
	switch end, err := j.follow(ctx, func(line string) { m.Notef("%s", line) }); {
	case ctx.Err() != nil && end.runs():
		return errors.New("the rollout goes on without this terminal; " + controls(j))
	case err != nil:
		return err
	case end != succeeded:
		return errors.New("the rollout failed; its log is " + j.log())
	}
	return nil
}
