// Package cache keeps blobs by their digest, and the results of steps by their inputs. Several
// builds may share one. Nothing is trusted for being there: a damaged entry is made again.
package cache

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"
)

// The cache's folders. Prune looks in these alone.
const (
	blobsDir   = "blobs"
	resultsDir = "results"
	debianDir  = "debian"
	scratchDir = "scratch"
)

// Cache is one run's handle on a cache folder.
type Cache struct {
	dir     string
	scratch string
	inUse   *flock.Flock
	// steps holds, by key, each step that this run has begun.
	steps sync.Map
	// prefixes holds the hashes' states after streams that several files begin with.
	prefixes sync.Map
}

// Open opens the cache in dir, making it if need be.
func Open(dir string) (*Cache, error) {
	c, err := newCache(dir)
	if err != nil {
		return nil, err
	}
	// A run that finds itself alone sweeps up after killed ones.
	if alone, err := c.inUse.TryLock(); err == nil && alone {
		if err := errors.Join(c.sweep(), c.inUse.Unlock()); err != nil {
			return nil, err
		}
	}
	if err := c.inUse.RLock(); err != nil {
		return nil, err
	}
	if c.scratch, err = os.MkdirTemp(filepath.Join(c.dir, scratchDir), scratchPrefix); err != nil {
		return nil, errors.Join(unusable(dir, err), c.inUse.Unlock())
	}
	return c, nil
}

const scratchPrefix = "hyperpack-run-"

func newCache(dir string) (*Cache, error) {
	// An empty name would stand for the working folder.
	if dir == "" {
		return nil, errors.New("the cache has no folder; set CacheDir, for instance to hyperpack in os.UserCacheDir")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	for _, sub := range []string{blobsDir, resultsDir, debianDir, scratchDir} {
		if err := os.MkdirAll(filepath.Join(dir, sub), 0o755); err != nil {
			return nil, unusable(dir, err)
		}
	}
	return &Cache{dir: dir, inUse: flock.New(filepath.Join(dir, "hyperpack.inuse"))}, nil
}

func unusable(dir string, err error) error {
	return fmt.Errorf("cannot use %s as the cache: %w; choose another folder with --cache-dir", dir, err)
}

// sweep removes every run's scratch folder. The caller holds the cache alone.
func (c *Cache) sweep() error {
	root := filepath.Join(c.dir, scratchDir)
	runs, err := os.ReadDir(root)
	for _, run := range runs {
		if matched, _ := filepath.Match(scratchPrefix+"*", run.Name()); matched {
			err = errors.Join(err, os.RemoveAll(filepath.Join(root, run.Name())))
		}
	}
	return err
}

// Close removes this run's scratch folder.
func (c *Cache) Close() error { return errors.Join(os.RemoveAll(c.scratch), c.inUse.Unlock()) }

// Scratch returns a folder for this run's temporary files.
func (c *Cache) Scratch() string { return c.scratch }

// DebianDir returns the folder for downloaded Debian packages.
func (c *Cache) DebianDir() string { return filepath.Join(c.dir, debianDir) }
