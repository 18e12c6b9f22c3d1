// Package backup writes and reads the file from which a cluster is restored, and prunes the scheduled backups.
//
// The file is a tar archive in zstd: the Manifest, then each of its Files below files/, then etcd's snapshot, then each
// of its Volumes below volumes/. It may be encrypted with age.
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

	"hyperpack/internal/node/state"
)

const (
	// The format rises only for a change that an earlier reader would misread. A reader ignores keys that it does not know.
	// A backup with no volumes keeps the first, so that every release reads it.
	clusterFormat, volumesFormat = 1, 2

	manifestName = "backup.json"
	filesName    = "files"
	snapshotName = "etcd.db"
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
	Never    bool     `json:"never,omitempty"`
	Files    []File   `json:"files"`
	Snapshot Content  `json:"snapshot"`
	Volumes  []Volume `json:"volumes,omitempty"`
	// LeftOut says which volumes it should hold and does not, and why.
	LeftOut []string `json:"leftOut,omitempty"`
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

// encode writes all that comes before the volumes.
func (b *Manifest) encode(to io.Writer, snapshot io.Reader) error {
	manifest, err := json.MarshalIndent(b, "", "  ")
	if err != nil {
		return err
	}
	return Compress(to, func(plain io.Writer) (err error) {
		archive := tar.NewWriter(plain)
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
		if add(snapshotName, b.Snapshot.Size, snapshot); err != nil {
			return err
		}
		return archive.Flush()
	})
}

// endArchive writes tar's closing blocks.
func endArchive(to io.Writer) error {
	return Compress(to, func(plain io.Writer) error { return tar.NewWriter(plain).Close() })
}
