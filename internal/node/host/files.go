package host

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

// StateDir holds what the node's commands remember between runs.
const StateDir = "/var/lib/hyperkube"

// Exists reports whether there is a file at path.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// WriteFile gives a file this content and mode, whole or not at all, and reports whether that changed it.
func WriteFile(path string, data []byte, mode fs.FileMode) (bool, error) {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, data) {
		return false, os.Chmod(path, mode)
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return false, err
	}
	// renameio's name for the unfinished file starts with a dot, so the kubelet never runs it.
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithStaticPermissions(mode))
	if err != nil {
		return false, err
	}
	defer pending.Cleanup() //nolint:errcheck // The write's own error is the one to report.
	if _, err := pending.Write(data); err != nil {
		return false, err
	}
	if err := pending.CloseAtomicallyReplace(); err != nil {
		return false, err
	}
	return true, onDir(dir, unix.Fsync)
}

// Remove removes a file, and reports whether there was one.
func Remove(path string) (bool, error) {
	err := os.Remove(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// SyncDisk waits until all that was written to dir's file system would survive a power cut.
func SyncDisk(dir string) error { return onDir(dir, unix.Syncfs) }

func onDir(dir string, call func(fd int) error) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer file.Close()
	return call(int(file.Fd()))
}

// recordFormat is the format number of the records in StateDir.
const recordFormat = 1

type record[Data any] struct {
	Format int  `json:"format"`
	Data   Data `json:"data"`
}

// ReadRecord reads what WriteRecord wrote, or returns the zero value if there is no such file.
func ReadRecord[Data any](path string) (Data, error) {
	var stored record[Data]
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return stored.Data, nil
	} else if err != nil {
		return stored.Data, err
	}
	if err := json.Unmarshal(data, &stored); err != nil {
		return stored.Data, fmt.Errorf("%s is damaged: %w; remove it, and it is made afresh", path, err)
	}
	if stored.Format != recordFormat {
		return stored.Data, fmt.Errorf("%s has format %d and this program reads format %d; use the release that wrote it", path, stored.Format, recordFormat)
	}
	return stored.Data, nil
}

// WriteRecord stores data as JSON with a format number.
func WriteRecord(path string, data any) error {
	encoded, err := json.MarshalIndent(record[any]{recordFormat, data}, "", "  ")
	if err != nil {
		return err
	}
	_, err = WriteFile(path, append(encoded, '\n'), 0o644)
	return err
}
