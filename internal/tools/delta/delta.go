// Package delta makes the delta between two releases. It takes both apart as far as they differ, and sends each part
// of the new one as a copy of an old part, a patch to the most similar one, or whole.
package delta

import (
	"context"
	"crypto/ecdsa"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"
	"golang.org/x/sync/errgroup"

	"hyperpack/internal/lib/pieces"
	"hyperpack/internal/model/delta"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/model/signedfile"
)

// Options say which delta to make.
type Options struct {
	// Old and New are release folders.
	Old, New string
	// Arch may be empty if the releases have only one in common.
	Arch string
	// Out is the file to write. Scratch files lie beside it.
	Out string
	// Key may be nil.
	Key *ecdsa.PrivateKey
}

// Make writes a delta, once it has applied it and got the new release. If it fails, Out is as it was.
func Make(ctx context.Context, o Options) (*Report, error) {
	paths, err := findBundles(o)
	if err != nil {
		return nil, err
	}
	dir := filepath.Dir(o.Out)
	file, err := renameio.NewPendingFile(o.Out, renameio.WithTempDir(dir), renameio.WithPermissions(0o644))
	if err != nil {
		return nil, err
	}
	defer file.Cleanup() //nolint:errcheck // The error that led to it is the one to report.
	old, next := newPayload(dir), newPayload(dir)
	defer old.close()
	defer next.close()
	if err := readBoth(ctx, paths, old, next); err != nil {
		return nil, err
	}
	hash := sha256.New()
	report, err := write(ctx, io.MultiWriter(file, hash), old, next)
	if err != nil {
		return nil, err
	}
	pieces.FreeAfter(next.size)
	if err := try(ctx, io.NewSectionReader(file, 0, report.Size), old, next.ID); err != nil {
		return nil, fmt.Errorf("the delta did not give the new release, so send the whole release: %w", err)
	}
	if o.Key != nil {
		if err := signedfile.Append(file, o.Key, hash.Sum(nil)); err != nil {
			return nil, err
		}
		report.Size += signedfile.TrailerSize
	}
	whole, err := os.Stat(paths[1])
	if err != nil {
		return nil, err
	}
	report.Whole = whole.Size()
	report.Notes = append(report.Notes, refusals(o, old.Release, next.Release)...)
	return report, file.CloseAtomicallyReplace()
}

func readBoth(ctx context.Context, paths [2]string, old, next *payload) error {
	group, groupCtx := errgroup.WithContext(ctx)
	for i, p := range []*payload{old, next} {
		group.Go(func() error {
			if err := p.readBundle(groupCtx, paths[i]); err != nil {
				return fmt.Errorf("cannot read %s: %w", paths[i], err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if old.ID == next.ID {
		return fmt.Errorf("both folders hold the same release, %s; name the release that the site has first, and then the new one", old.Release.Name())
	}
	applies, err := old.has(installtree.Binary, delta.Magic)
	if err == nil && !applies {
		err = fmt.Errorf("the hyperkube of %s is too old to apply a delta; send the whole release this time, %s", old.Release.Name(), paths[1])
	}
	return err
}

// try applies a delta as a node would.
func try(ctx context.Context, body *io.SectionReader, old *payload, id string) error {
	d, err := delta.Read(body, body)
	if err != nil {
		return err
	} else if d.To.ID != id {
		return errors.New("it lists other files")
	}
	return d.Rebuild(ctx, old.installed(), old.scratchDir, func(_ string, r io.Reader) error {
		_, err := io.Copy(io.Discard, r)
		return err
	})
}

// hasOurZstd reports whether a release's binary compresses as this program does.
func hasOurZstd(r *releaseinfo.Release) bool {
	ours := releaseinfo.Module{Path: pieces.ZstdModule, Version: delta.ZstdVersion()}
	return ours.Version != "" && slices.Contains(r.Platforms[0].Modules, ours) &&
		!slices.ContainsFunc(r.Modules, func(m releaseinfo.ModuleChange) bool { return m.Path == ours.Path && (m.Fork != "" || m.To == "") }) &&
		!slices.ContainsFunc(r.Patches, func(p releaseinfo.Patch) bool { return slices.Contains(p.Modules, ours.Path) })
}
