// Package volumecopy copies the built-in storage's volumes from their nodes into a backup, and back.
//
// A control plane drives the work. What must happen on a volume's node is a request to Serve, which another node
// runs as `hyperkube node volumes` in a remote.Pod.
package volumecopy

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"hyperpack/internal/lib/foldertar"
	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Verb is the verb of `hyperkube node` that calls Serve.
const Verb = "volumes"

const (
	// receivingDir holds a volume while it arrives, and stagedDir one that is whole. No pod mounts either.
	receivingDir = builtin.VolumeDir + "/.receiving"
	stagedDir    = builtin.VolumeDir + "/.staged"
	// foldersLock is held on a node while those change.
	foldersLock machine.Lock = state.RunDir + "/volume-folders.lock"
)

// request is one line of JSON. Other releases send it too, so it only ever gains fields.
type request struct {
	Op      string   `json:"op"`
	Folders []folder `json:"folders"`
	// Pause holds the UIDs of the pods to pause while the folders are sent.
	Pause []string `json:"pause,omitempty"`
}

type folder struct {
	Path string `json:"path"`
	// Part and Size describe what is received, and Began when its restore began.
	Part  string    `json:"part,omitempty"`
	Size  int64     `json:"size,omitempty"`
	Began time.Time `json:"began,omitzero"`
}

// in returns the folder's path below dir, instead of below the volumes' folder.
func (f folder) in(dir string) string { return dir + strings.TrimPrefix(f.Path, builtin.VolumeDir) }

// answer is for one folder. A request that is not answered has failed, whatever the exit status.
type answer struct {
	Size    int64  `json:"size,omitempty"`
	Missing bool   `json:"missing,omitempty"`
	Problem string `json:"problem,omitempty"`
	// Aside is where the former data went.
	Aside string `json:"aside,omitempty"`
}

const opSend, opMeasure, opReceive, opPlace, opDiscard = "send", "measure", "receive", "place", "discard"

var ops = map[string]func(context.Context, *machine.Machine, folder, io.Reader) (answer, error){
	opMeasure: measure, opReceive: receive, opPlace: place, opDiscard: discard,
}

// Serve does the request at the start of the input.
func Serve(ctx context.Context, m *machine.Machine, input io.Reader, output io.Writer) error {
	var q request
	rest := bufio.NewReader(input)
	line, err := rest.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, &q)
	}
	if err != nil || q.Op != opSend && ops[q.Op] == nil {
		return errors.New("this is for `hyperkube node backup` and `restore`, and takes their request as input")
	}
	for _, f := range q.Folders {
		if !backup.IsVolumeFolder(f.Path) {
			return fmt.Errorf("%.200q is no volume of the built-in storage", f.Path)
		}
	}
	if q.Op == opSend {
		if err := send(ctx, m, q, output); err != nil {
			return err
		}
		// The stream of an exec can lose its last bytes when the process ends, so wait until they have arrived.
		_, err := io.Copy(io.Discard, rest)
		return err
	}
	if q.Op != opMeasure {
		held, err := m.WaitForLock(ctx, foldersLock)
		if err != nil {
			return err
		}
		defer held.Close()
	}
	answers := make([]answer, len(q.Folders))
	for i, f := range q.Folders {
		if answers[i], err = ops[q.Op](ctx, m, f, rest); err != nil {
			return err
		}
	}
	return json.NewEncoder(output).Encode(answers)
}

//nolint:unparam // It has the form of ops.
func measure(ctx context.Context, m *machine.Machine, f folder, _ io.Reader) (a answer, _ error) {
	size, err := foldertar.Size(ctx, m.Path(f.Path))
	if a.Size, a.Missing = size, errors.Is(err, fs.ErrNotExist); err != nil {
		a.Problem = err.Error()
	}
	return a, nil
}

func send(ctx context.Context, m *machine.Machine, q request, to io.Writer) error {
	if len(q.Pause) > 0 {
		paused, err := pause(ctx, m, q.Pause, to)
		if err != nil {
			// A copy that may be torn is better than none, and it is reported if a file does change.
			m.Notef("warning: the pods are not paused for the copy: %v", err)
		} else {
			defer paused.resume(ctx)
			to = paused
		}
	}
	return backup.Compress(to, func(plain io.Writer) error {
		for _, f := range q.Folders {
			if err := foldertar.Write(ctx, plain, m.Path(f.Path), backup.PartName(f.Path)); err != nil {
				return err
			}
		}
		return nil
	})
}

// CheckRoom fails unless this machine can take volumes of this size, beside those that it has.
func CheckRoom(m *machine.Machine, size int64) error {
	space, err := m.Space(builtin.VolumeDir)
	// etcd may be on the same disk.
	if need := size + min(512<<20, space.Size/20); err == nil && size > 0 && space.Size > 0 && space.Free < need {
		return fmt.Errorf("the disk of %s has %d MiB free and needs %d, since present data is only set aside; free some space there",
			builtin.VolumeDir, space.Free>>20, need>>20+1)
	}
	return err
}

// receive stages a volume, whole or not at all.
func receive(ctx context.Context, m *machine.Machine, f folder, from io.Reader) (a answer, err error) {
	if _, err := discard(ctx, m, f, nil); err != nil {
		return a, err
	}
	if err := CheckRoom(m, f.Size); err != nil {
		return a, err
	}
	// A volume is open to any user of its pod, so its parent is closed to those of the host.
	if err := errors.Join(os.MkdirAll(m.Path(builtin.VolumeDir), 0o700), os.Chmod(m.Path(builtin.VolumeDir), 0o700)); err != nil {
		return a, err
	}
	own, _ := m.Space(f.Path)
	if all, _ := m.Space(builtin.VolumeDir); own.Device != all.Device {
		return a, fmt.Errorf("%s is on a disk of its own, so it cannot be replaced at one stroke; unmount that, or unpack the backup with tar", f.Path)
	}
	defer os.RemoveAll(m.Path(receivingDir))
	err = backup.Decompress(from, func(plain io.Reader) error { return foldertar.Extract(plain, f.Part, m.Path(receivingDir)) })
	if err == nil {
		err = m.SyncDisk(receivingDir)
	}
	if err != nil {
		return a, err
	}
	return a, move(m, receivingDir, f.in(stagedDir))
}

// place is safe to repeat. Between its two steps the folder is missing, and a pod that starts waits for it.
func place(_ context.Context, m *machine.Machine, f folder, _ io.Reader) (a answer, err error) {
	aside := f.in(state.VolumesBeforeRestorePrefix + f.Began.UTC().Format("20060102T150405Z"))
	if m.Exists(f.in(stagedDir)) {
		if _, absent := os.Lstat(m.Path(f.Path)); absent == nil {
			err = move(m, f.Path, aside)
		}
		if err == nil {
			err = move(m, f.in(stagedDir), f.Path)
		}
		removeEmptyParents(m, f.in(stagedDir))
	}
	if m.Exists(aside) {
		a.Aside = aside
	}
	return a, err
}

func discard(_ context.Context, m *machine.Machine, f folder, _ io.Reader) (answer, error) {
	defer removeEmptyParents(m, f.in(stagedDir))
	return answer{}, errors.Join(os.RemoveAll(m.Path(receivingDir)), os.RemoveAll(m.Path(f.in(stagedDir))))
}

func removeEmptyParents(m *machine.Machine, name string) {
	for dir := path.Dir(name); dir != builtin.VolumeDir && os.Remove(m.Path(dir)) == nil; {
		dir = path.Dir(dir)
	}
}

func move(m *machine.Machine, from, to string) error {
	if err := os.MkdirAll(m.Path(path.Dir(to)), 0o755); err != nil {
		return err
	}
	if err := os.Rename(m.Path(from), m.Path(to)); err != nil {
		return err
	}
	return errors.Join(machine.SyncFile(m.Path(path.Dir(to))), machine.SyncFile(m.Path(path.Dir(from))))
}
