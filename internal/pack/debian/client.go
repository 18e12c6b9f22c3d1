// Package debian turns names of Debian packages into checked .deb files, with no apt or dpkg.
//
// Trust runs in one chain: a key signs InRelease, which holds the SHA-256 of each index, which holds
// the SHA-256 of each package. A Lock keeps the last link, so it can be fulfilled from any mirror.
package debian

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"hyperpack/internal/lib/fetch"
	"hyperpack/internal/lib/progress"
	"hyperpack/internal/model/architecture"
)

// Client resolves and downloads packages.
type Client struct {
	// CacheDir holds downloads, named by digest. Several clients may share it, and any entry may be deleted.
	CacheDir string
	// Mirror is the archive's address, optionally followed by a comma and the security archive's.
	Mirror string
	// AptSources is the host's /etc/apt, whose Debian entries stand in for an empty Mirror.
	AptSources fs.FS
	// Snapshot is the last resort, usually SnapshotArchive. Empty means none.
	Snapshot string
	Offline  bool
	// Now is the time against which Resolve judges keys and Valid-Until.
	Now      time.Time
	Progress progress.Reporter
	// Fetch tunes the retries.
	Fetch fetch.Client
}

// Request says what to resolve.
type Request struct {
	Suite string
	// Testing marks a suite that is not released, and that the user has not chosen. A mirror may lack it, and
	// the snapshot service then stands in. Its fixes come in the suite itself. Its index expires within a week,
	// so an expired one is taken from a mirror of the host's if the host's apt takes it too.
	Testing  bool
	Packages []string
	// Ignore lists dependencies to leave out, by the package that declares them, or AnyPackage.
	Ignore map[string][]string
	// Keyring holds OpenPGP public keys, binary or armoured. Nil means Debian's archive keys.
	Keyring []byte
	// Archs are Go's names for the architectures.
	Archs []string
	// NotBefore is the date of the lock being replaced, so that a stale mirror cannot undo updates.
	NotBefore time.Time
}

// AnyPackage is the key of Request.Ignore that applies to every package.
const AnyPackage = "*"

// Resolve picks the newest version of each requested package and of all that it depends on, from
// the suite, its updates and its security updates.
func (c *Client) Resolve(ctx context.Context, request Request) (*Lock, error) {
	if err := request.check(); err != nil {
		return nil, err
	}
	if c.Offline {
		return nil, errors.New("the Debian packages cannot be resolved offline; run hyperpack lock, or build once, with a network")
	}
	releases, err := c.releases(ctx, request)
	if err != nil {
		return nil, err
	}
	lock := &Lock{Suite: request.Suite, Requested: request.names(), Packages: map[string][]Package{}}
	for _, release := range releases {
		lock.Sources = append(lock.Sources, release.suite)
		if release.date.After(lock.Date) {
			lock.Date = release.date
		}
	}
	if lock.Date.Before(request.NotBefore) {
		return nil, fmt.Errorf("the Debian mirror is stale: its newest index is of %s, and the lock is of %s; %s",
			lock.Date.Format(time.RFC3339), request.NotBefore.Format(time.RFC3339), mirrorHint)
	}
	// One architecture at a time, since an index takes tens of megabytes.
	for _, arch := range request.Archs {
		step := c.reporter().Start(fmt.Sprintf("Resolve Debian %s for %s", request.Suite, arch), 0)
		lock.Packages[arch], err = c.resolveArch(ctx, request, releases, architecture.Of(arch).Debian)
		step.End(err)
		if err != nil {
			return nil, fmt.Errorf("resolving Debian %s for %s: %w", request.Suite, arch, err)
		}
	}
	return lock, lock.Validate()
}

func (c *Client) resolveArch(ctx context.Context, request Request, releases []*release, arch string) ([]Package, error) {
	available := newCatalogue(arch)
	for _, release := range releases {
		// Long-term support drops architectures, and an empty index may be left out.
		if release.suite != request.Suite && len(release.archs) > 0 && release.indexNames(arch) == nil {
			if !slices.Contains(release.archs, arch) {
				c.reporter().Notef("%s does not cover %s, so that base goes without those updates; "+
					"a newer base.suite may have them", release.suite, arch)
				continue
			}
		} else if err := c.readIndex(ctx, release, arch, available); err != nil {
			return nil, err
		}
		if release.keepsAllApart && release.indexNames("all") != nil {
			if err := c.readIndex(ctx, release, "all", available); err != nil {
				return nil, err
			}
		}
	}
	return available.resolve(request.names(), request.Ignore)
}

func (c *Client) reporter() progress.Reporter {
	if c.Progress == nil {
		return progress.Silent{}
	}
	return c.Progress
}

func (c *Client) fetcher() fetch.Client {
	client := c.Fetch
	client.Notef = c.reporter().Notef
	return client
}
