package machine

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
)

// StateDir holds what the node's commands remember between runs.
const StateDir = "/var/lib/hyperkube"

// Path returns where the host finds a path of the machine.
func (m *Machine) Path(path string) string { return filepath.Join(m.Root, path) }

// Exists reports whether there is a file at path.
func (m *Machine) Exists(path string) bool {
	_, err := os.Stat(m.Path(path))
	return err == nil
}

// ReadFile returns a file's content.
func (m *Machine) ReadFile(path string) ([]byte, error) { return os.ReadFile(m.Path(path)) }

// Text returns a file's content, or "" if it cannot be read.
func (m *Machine) Text(path string) string {
	data, _ := m.ReadFile(path)
	return string(data)
}

// Glob returns the paths that match an absolute pattern, sorted.
func (m *Machine) Glob(pattern string) []string {
	paths, _ := fs.Glob(os.DirFS(m.Root), strings.TrimPrefix(pattern, "/"))
	for i, path := range paths {
		paths[i] = "/" + path
	}
	return paths
}

// Space describes the file system on which path is, or would be made.
func (m *Machine) Space(path string) (Space, error) {
	for path != "/" && !m.Exists(path) {
		path = filepath.Dir(path)
	}
	return m.Kernel.Space(m.Path(path))
}

// WriteFile gives a file this content and mode, whole or not at all, and reports whether that changed it.
func (m *Machine) WriteFile(path string, data []byte, mode fs.FileMode) (bool, error) {
	path = m.Path(path)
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
	return true, syncEntries(dir)
}

// Remove removes a file, if there is one, so that it stays gone after a power cut.
func (m *Machine) Remove(path string) error {
	err := os.Remove(m.Path(path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return syncEntries(filepath.Dir(m.Path(path)))
}

// SyncDisk waits until all that was written to dir's file system would survive a power cut.
func (m *Machine) SyncDisk(dir string) error { return m.Kernel.Sync(m.Path(dir)) }

func syncEntries(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}

// recordFormat is the format number of the records in StateDir.
const recordFormat = 1

type record[Data any] struct {
	Format int  `json:"format"`
	Data   Data `json:"data"`
}

// ReadRecord reads what WriteRecord wrote, or returns the zero value if there is no such file.
func ReadRecord[Data any](m *Machine, path string) (Data, error) {
	var stored record[Data]
	data, err := m.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return stored.Data, nil
	} else if err != nil {
		return stored.Data, err
	}
	if err := json.Unmarshal(data, &stored); err != nil {
		return stored.Data, fmt.Errorf("%s is damaged: %w; remove it, and it is made afresh", path, err)
	}
	if stored.Format != recordFormat {
		return stored.Data, fmt.Errorf("%s has format %d and this program reads format %d; "+
			"use the release that wrote it", path, stored.Format, recordFormat)
	}
	return stored.Data, nil
}

// WriteRecord stores data as JSON with a format number.
func (m *Machine) WriteRecord(path string, data any) error {
	encoded, err := json.MarshalIndent(record[any]{recordFormat, data}, "", "  ")
	if err != nil {
		return err
	}
	_, err = m.WriteFile(path, append(encoded, '\n'), 0o644)
	return err
}
