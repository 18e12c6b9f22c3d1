package cache

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"
)

// Pruned says what Prune removed.
type Pruned struct {
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
}

// entryName matches the cache's own files and their temporary forms, so that a cache pointed at a
// folder of other things harms none of them.
var entryName = regexp.MustCompile(`^\.?[0-9a-f]{64}`)

// Prune removes the entries last used before the given time.
func Prune(dir string, before time.Time) (Pruned, error) {
	var pruned Pruned
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return pruned, nil
	}
	c, err := newCache(dir)
	if err != nil {
		return pruned, err
	}
	if alone, err := c.inUse.TryLock(); err != nil {
		return pruned, err
	} else if !alone {
		return pruned, fmt.Errorf("a build is using the cache in %s; prune it when that has ended", dir)
	}
	defer func() { _ = c.inUse.Unlock() }()
	problems := c.sweep()
	for _, sub := range []string{resultsDir, blobsDir, debianDir} {
		entries, err := os.ReadDir(filepath.Join(c.dir, sub))
		problems = errors.Join(problems, err)
		for _, entry := range entries {
			info, err := entry.Info()
			if err != nil || !entryName.MatchString(entry.Name()) || !info.ModTime().Before(before) {
				continue
			}
			if err := os.Remove(filepath.Join(c.dir, sub, entry.Name())); err != nil {
				problems = errors.Join(problems, err)
				continue
			}
			pruned.Files++
			pruned.Bytes += info.Size()
		}
	}
	return pruned, problems
}
