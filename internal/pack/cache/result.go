package cache

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
)

// record is a result as stored. Its checksum covers the key too, so that it answers no other.
type record struct {
	XXH   uint64          `json:"xxh"`
	Value json.RawMessage `json:"value"`
}

func (c *Cache) resultPath(key any) (string, error) {
	encoded, err := json.Marshal(key)
	digest := sha256.Sum256(encoded)
	return filepath.Join(c.dir, resultsDir, hex.EncodeToString(digest[:])), err
}

func checksum(path string, value []byte) uint64 {
	return xxhash.Sum64(append([]byte(filepath.Base(path)), value...))
}

// Recall fills value with what was remembered under key, and reports whether there was a sound entry.
func (c *Cache) Recall(key, value any) bool {
	path, err := c.resultPath(key)
	if err != nil {
		return false
	}
	data, err := os.ReadFile(path)
	var stored record
	if err != nil || json.Unmarshal(data, &stored) != nil || stored.XXH != checksum(path, stored.Value) {
		return false
	}
	touch(path)
	return json.Unmarshal(stored.Value, value) == nil
}

// Remember stores value under key. Both are encoded as JSON.
func (c *Cache) Remember(key, value any) error {
	path, err := c.resultPath(key)
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	file, err := os.CreateTemp(c.scratch, "result")
	if err != nil {
		return err
	}
	err = json.NewEncoder(file).Encode(record{XXH: checksum(path, encoded), Value: encoded})
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// touch marks an entry as used, for Prune. If it fails, the entry is only pruned sooner.
func touch(path string) {
	now := time.Now()
	_ = os.Chtimes(path, now, now)
}

// Result is the outcome of a step, which names the blobs that it needs.
type Result interface{ Blobs() []Sum }

// Blobs makes a single blob a Result.
func (s Sum) Blobs() []Sum { return []Sum{s} }

// Step returns the result stored under key if its blobs are whole, or else computes and stores it.
// Callers in one run who ask for the same key share one computation.
func Step[R Result](c *Cache, key any, compute func() (R, error)) (R, error) {
	path, err := c.resultPath(key)
	if err != nil {
		return *new(R), err
	}
	step, _ := c.steps.LoadOrStore(path, sync.OnceValues(func() (R, error) {
		var stored R
		if c.Recall(key, &stored) && c.whole(stored.Blobs()) {
			return stored, nil
		}
		result, err := compute()
		if err != nil {
			return result, err
		}
		return result, c.Remember(key, result)
	}))
	return step.(func() (R, error))()
}

func (c *Cache) whole(blobs []Sum) bool {
	for _, blob := range blobs {
		if !blob.Matches(c.blobPath(blob)) {
			return false
		}
		touch(c.blobPath(blob))
	}
	return true
}
