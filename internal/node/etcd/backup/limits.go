package backup

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"unicode"

	"hyperpack/internal/model/component"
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

// requiredKeys are the keys that nodes and tokens depend on. A backup without them is refused.
var requiredKeys = []string{"ca.crt", "front-proxy-ca.crt", "etcd/ca.crt", "sa.key", "sa.pub"}

// check enforces the limits, both when a backup is written and when it is read.
func (b *Manifest) check() error {
	switch {
	case b.Format != clusterFormat && b.Format != volumesFormat:
		return errors.New("it has no format number")
	case b.Node.Name == "" || b.Node.Kubernetes == "":
		return errors.New("it names no node or version")
	case b.Snapshot.Size <= 0 || b.Snapshot.Size > maxSnapshot:
		return fmt.Errorf("etcd's snapshot is empty, or larger than %d GiB", maxSnapshot>>30)
	case len(b.Files) > maxFiles:
		return fmt.Errorf("there are more than %d files", maxFiles)
	}
	var total int64
	seen := map[string]bool{}
	for _, file := range b.Files {
		switch total += file.Size; {
		case !restorable(file.Path) || seen[file.Path] || file.Mode&^fs.ModePerm != 0:
			return fmt.Errorf("%.200q is not a file that a backup may hold", file.Path)
		case file.Size < 0 || file.Size > maxFile:
			return fmt.Errorf("%s is larger than %d MiB", file.Path, maxFile>>20)
		case total > maxAllFiles:
			return fmt.Errorf("the files are larger than %d MiB in all", maxAllFiles>>20)
		}
		seen[file.Path] = true
	}
	for _, name := range requiredKeys {
		if !seen[component.PKIDir+"/"+name] {
			return fmt.Errorf("%s/%s is missing", component.PKIDir, name)
		}
	}
	return b.checkVolumes()
}

// restorable reports whether a path is one to put back: on a disk, and not the release's or the system's own.
func restorable(name string) bool {
	for _, dir := range []string{"/proc/", "/sys/", "/dev/", "/run/", "/var/run/", "/var/lib/kubelet/", "/usr/lib/", "/usr/bin/"} {
		if strings.HasPrefix(name, dir) {
			return false
		}
	}
	return path.IsAbs(name) && name != "/" && path.Clean(name) == name && strings.ToValidUTF8(name, "") == name &&
		!strings.ContainsFunc(name, unicode.IsControl)
}
