package debian

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"hyperpack/internal/lib/fetch"
)

const parallelDownloads = 6

// blob is a file known by its content.
type blob struct {
	sha256 string
	size   int64
}

// Download returns the lock's packages for one architecture, fetching those that the cache lacks or
// holds damaged.
func (c *Client) Download(ctx context.Context, lock *Lock, goArch string) ([]Deb, error) {
	if err := lock.Validate(); err != nil {
		return nil, err
	}
	if len(lock.Packages[goArch]) == 0 {
		return nil, fmt.Errorf("the lock has no Debian packages for %s; run hyperpack lock", goArch)
	}
	var debs []Deb
	var missing []Package
	var total int64
	for _, p := range lock.Packages[goArch] {
		file, whole := c.lookup(blob{p.SHA256, p.Size}, ".deb")
		debs = append(debs, Deb{Package: p, File: file})
		if !whole {
			missing, total = append(missing, p), total+p.Size
		}
	}
	if len(missing) == 0 {
		return debs, nil
	}
	if c.Offline {
		return nil, fmt.Errorf("%d of the Debian packages, first %s %s, are missing from %s or damaged; build once without --offline",
			len(missing), missing[0].Name, missing[0].Version, c.CacheDir)
	}
	found, err := c.mirrors()
	if err != nil {
		return nil, err
	}
	step := c.reporter().Start(fmt.Sprintf("Download %d Debian packages for %s", len(missing), goArch), total)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelDownloads)
	for _, p := range missing {
		group.Go(func() error { return c.download(ctx, p, found[p.Archive], lock.Date, step.Advance) })
	}
	err = group.Wait()
	step.End(err)
	if err != nil {
		return nil, err
	}
	return debs, nil
}

func (c *Client) download(ctx context.Context, p Package, addresses []string, date time.Time, advance func(int64)) error {
	from := func(addresses []string) error {
		var locations []string
		for _, address := range addresses {
			locations = append(locations, join(address, p.Path))
		}
		_, err := c.cached(ctx, blob{p.SHA256, p.Size}, ".deb", locations, advance)
		return err
	}
	// A Release is signed some hours before the snapshot service takes it in.
	snapshots := c.snapshots(p.Archive, date, date.Add(24*time.Hour))
	if len(addresses) == 0 {
		addresses, snapshots = snapshots, nil
	}
	err, hint := from(addresses), mirrorHint
	if errors.Is(err, fetch.ErrNotFound) {
		hint = "mirrors drop replaced packages, so run hyperpack lock --update"
		if snapshots != nil {
			snapshotErr := from(snapshots)
			if snapshotErr == nil {
				return nil
			}
			err = fmt.Errorf("%w, and %w", err, snapshotErr)
		}
	}
	if err != nil {
		return fmt.Errorf("downloading %s %s: %w", p.Name, p.Version, advise(err, hint))
	}
	return nil
}

// advise adds the hint to a failed download, unless the fault is this machine's or the user stopped it.
func advise(err error, hint string) error {
	var local *fs.PathError
	if errors.As(err, &local) {
		hint = "make room in the cache folder, or choose another with --cache-dir"
	} else if errors.Is(err, context.Canceled) || errors.Is(err, errNoMirror) {
		return err
	}
	return fmt.Errorf("%w; %s", err, hint)
}

// cached returns the path of the blob in the cache, after fetching it from the first location that
// has it. Entries appear by rename, so two builds at worst both download one.
func (c *Client) cached(ctx context.Context, want blob, extension string, locations []string, advance func(int64)) (string, error) {
	file, whole := c.lookup(want, extension)
	if whole {
		return file, nil
	}
	if err := os.MkdirAll(c.CacheDir, 0o755); err != nil {
		return "", err
	}
	failure := errNoMirror
	for i, location := range locations {
		request := fetch.Request{URL: location, SHA256: want.sha256, MaxSize: min(want.size, maxDownload), Advance: advance}
		err := c.fetcher().File(ctx, request, file)
		if err == nil {
			return file, nil
		}
		if i == 0 || errors.Is(failure, fetch.ErrNotFound) {
			failure = err
		}
	}
	return "", failure
}

// lookup returns the blob's place in the cache, and whether the right bytes are there.
func (c *Client) lookup(want blob, extension string) (name string, whole bool) {
	name = filepath.Join(c.CacheDir, want.sha256+extension)
	file, err := os.Open(name)
	if err != nil {
		return name, false
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, io.LimitReader(file, want.size+1)); err != nil || hex.EncodeToString(hash.Sum(nil)) != want.sha256 {
		return name, false
	}
	// The time of last use is for pruning. A read-only cache still serves.
	_ = os.Chtimes(name, c.Now, c.Now)
	return name, true
}
