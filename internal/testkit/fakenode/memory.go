package fakenode

import (
	"os"
	"testing"
)

// RunInMemory is the TestMain of tests that sync whole file systems, which on a busy disk takes seconds.
func RunInMemory(m *testing.M) {
	if dir, err := os.MkdirTemp("/dev/shm", "fakenode-"); err == nil {
		defer os.RemoveAll(dir)
		os.Setenv("TMPDIR", dir) //nolint:errcheck,gosec // The tests are then only slower.
	}
	m.Run()
}
