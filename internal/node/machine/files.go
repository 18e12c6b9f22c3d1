package machine

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
)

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
	return true, SyncFile(dir)
}

// Remove removes a file, if there is one, so that it stays gone after a power cut.
func (m *Machine) Remove(path string) error {
	err := os.Remove(m.Path(path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return SyncFile(filepath.Dir(m.Path(path)))
}

// SyncDisk waits until all that was written to dir's file system would survive a power cut.
func (m *Machine) SyncDisk(dir string) error { return m.Kernel.Sync(m.Path(dir)) }

// SyncFile waits until a file of the host, or a folder's list of entries, would survive a power cut.
func SyncFile(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
