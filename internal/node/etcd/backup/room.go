package backup

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

const (
	// spare is what a backup leaves free on any disk.
	spare = 64 << 20
	// nodeSpare is room for etcd's log to grow.
	nodeSpare = 512 << 20
)

// errNoRoom marks a backup that may fit without its volumes.
var errNoRoom = errors.New("there is no room")

// CheckRoom fails unless a folder's disk can take this much of volumes. A disk that the node itself needs keeps
// enough for etcd to be defragmented and restored, and for the kubelet to evict no pod.
func CheckRoom(m *machine.Machine, node *state.Node, dir string, size int64) error {
	space, err := m.Space(dir)
	if err != nil || space.Size == 0 {
		// Some file systems tell no size.
		return err
	}
	keep := int64(spare)
	for _, own := range []string{node.EtcdDataDir, state.Dir, state.RuntimeStore, "/var/lib/kubelet", "/var/lib/containerd"} {
		// The subvolumes of one disk are several devices.
		if other, err := m.Space(own); err == nil && (other.Device == space.Device || other.Size == space.Size && distance(other.Free, space.Free) < spare) {
			keep = nodeSpare + evictsBelow(m, space.Size)
		}
	}
	if database, err := os.Stat(m.Path(etcd.Database(node.EtcdDataDir))); err == nil && keep > spare {
		keep += 2 * database.Size()
	}
	if space.Free-keep < size {
		return fmt.Errorf("%w for %d MiB in %s, whose disk has %d MiB free and must keep %d", errNoRoom, size>>20, dir, space.Free>>20, keep>>20)
	}
	return nil
}

// evictsBelow returns the free room below which the kubelet evicts pods: by its flag, or else by its default for images.
func evictsBelow(m *machine.Machine, diskSize int64) (room int64) {
	thresholds, _ := state.ServerFlags(m, component.Kubelet).Lookup("eviction-hard")
	for each := range strings.SplitSeq(cmp.Or(thresholds, "imagefs.available<15%"), ",") {
		_, limit, _ := strings.Cut(each, "fs.available<")
		if share, err := strconv.ParseFloat(strings.TrimSuffix(limit, "%"), 64); err == nil && strings.HasSuffix(limit, "%") {
			room = max(room, int64(share*float64(diskSize)/100))
		} else if size, err := resource.ParseQuantity(limit); err == nil {
			room = max(room, size.Value())
		}
	}
	return room
}

func distance(a, b int64) int64 { return max(a-b, b-a) }

// LeavingRoom returns a writer that fails before CheckRoom would: a volume may grow, and others write to the disk too.
func LeavingRoom(m *machine.Machine, node *state.Node, dir string, to io.Writer) io.Writer {
	return &roomWriter{to: to, check: func(size int64) error { return CheckRoom(m, node, dir, size) }}
}

type roomWriter struct {
	to    io.Writer
	check func(size int64) error
	// allowed may be written before the next check.
	allowed int64
	// err is the first failure, which tells the disk's from a node's.
	err error
}

func (w *roomWriter) Write(p []byte) (n int, _ error) {
	const step = 16 << 20
	if w.allowed -= int64(len(p)); w.err == nil && w.allowed < 0 {
		w.allowed, w.err = step, w.check(step+int64(len(p)))
	}
	if w.err == nil {
		n, w.err = w.to.Write(p)
	}
	return n, w.err
}
