// Package backup writes and reads the file from which a cluster is restored, and prunes the scheduled backups.
//
// The file is a tar archive in zstd: the Manifest, then each of its Files below files/, then etcd's snapshot.
package backup

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"time"

	"github.com/klauspost/compress/zstd"

	"hyperpack/internal/node/state"
)

const (
	// format rises only for a change that an earlier reader would misread. A reader ignores keys that it does not know.
	format = 1

	manifestName = "backup.json"
	filesName    = "files"
	snapshotName = "etcd.db"
)

// The limits. etcd recommends a database of at most 8 GiB.
const (
	maxManifest = 8 << 20
	maxFiles    = 10_000
	maxFile     = 16 << 20
	maxAllFiles = 256 << 20
	maxSnapshot = 256 << 30
	maxWindow   = 128 << 20
)

// Manifest says what a backup holds, and which node and cluster it is of.
type Manifest struct {
	Format int       `json:"format"`
	Time   time.Time `json:"time"`
	// Node, Cluster and Settings are the records of the node that took it. The last two may be nil.
	Node     state.Node      `json:"node"`
	Cluster  *state.Cluster  `json:"cluster,omitempty"`
	Settings *state.Settings `json:"settings,omitempty"`
	// Addresses are those of that node and of etcd's other members, and Peers those members' names.
	Addresses []netip.Addr `json:"addresses"`
	Peers     []string     `json:"peers,omitempty"`
	// Scheduled says that the node took backups by itself.
	Scheduled bool `json:"scheduled"`
	// Never says that its schedule was `never`. A node that merely had no schedule gets one after a restore.
	Never    bool    `json:"never,omitempty"`
	Files    []File  `json:"files"`
	Snapshot Content `json:"snapshot"`
}

// Content identifies the bytes of one entry.
type Content struct {
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// File is one of the node's files.
type File struct {
	Path string      `json:"path"`
	Mode fs.FileMode `json:"mode"`
	// Owned says that set-up made it, so that a reset removes it.
	Owned bool `json:"owned,omitempty"`
	Content
	Data []byte `json:"-"`
}

// File returns the one at a path, or nil.
func (b *Manifest) File(path string) *File {
	for i := range b.Files {
		if b.Files[i].Path == path {
			return &b.Files[i]
		}
	}
	return nil
}

func contentOf(data []byte) Content {
	return Content{int64(len(data)), fmt.Sprintf("%x", sha256.Sum256(data))}
}

func (b *Manifest) encode(to io.Writer, snapshot io.Reader) error {
	manifest, err := json.MarshalIndent(b, "", "  ")
	if err != nil {
		return err
	}
	// Use one thread, and leave the other processors to the servers.
	compressed, err := zstd.NewWriter(to, zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	archive := tar.NewWriter(compressed)
	add := func(name string, size int64, data io.Reader) {
		if err == nil {
			err = archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: b.Time})
		}
		if err == nil {
			_, err = io.Copy(archive, data)
		}
	}
	add(manifestName, int64(len(manifest)), bytes.NewReader(manifest))
	for _, file := range b.Files {
		add(filesName+file.Path, file.Size, bytes.NewReader(file.Data))
	}
	add(snapshotName, b.Snapshot.Size, snapshot)
	if err == nil {
		err = archive.Close()
	}
	if err != nil {
		return err
	}
	return compressed.Close()
}
