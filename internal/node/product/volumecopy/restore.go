package volumecopy

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// RestoreLock is held by whatever changes state.RestoringVolumesFile.
const RestoreLock machine.Lock = state.RunDir + "/restoring-volumes.lock"

// restorer takes the volumes in state.RestoringVolumesFile through their stages. Each step may be done again.
type restorer struct {
	*nodes
	all []*state.RestoringVolume
}

// withRestorer calls do, and stores what that has left to do.
func withRestorer(ctx context.Context, m *machine.Machine, do func(*restorer) error) error {
	all, err := state.RestoringVolumesFile.Read(m)
	if err != nil || len(all) == 0 {
		return err
	}
	own, err := state.Read(m)
	if err != nil {
		return err
	}
	r := &restorer{newNodes(m, own, "restore"), all}
	defer r.leave(ctx)
	return errors.Join(do(r), r.save())
}

func (r *restorer) save() error { return Record(r.m, r.all) }

// Record makes these the volumes that are being restored, and removes the data that is kept for any other.
func Record(m *machine.Machine, all []*state.RestoringVolume) (err error) {
	if len(all) == 0 {
		return errors.Join(state.RestoringVolumesFile.Remove(m), os.RemoveAll(m.Path(state.SpoolDir)))
	}
	if err := state.RestoringVolumesFile.Write(m, all); err != nil {
		return err
	}
	for _, file := range m.Glob(state.SpoolDir + "/*") {
		if !slices.ContainsFunc(all, func(v *state.RestoringVolume) bool { return v.Stage == state.VolumeSpooled && spoolFile(v) == file }) {
			err = errors.Join(err, m.Remove(file))
		}
	}
	return err
}

func spoolFile(v *state.RestoringVolume) string {
	return fmt.Sprintf("%s/%.10x.tar.zst", state.SpoolDir, sha256.Sum256([]byte(v.Claim)))
}

func folderOf(v *state.RestoringVolume) folder {
	return folder{Path: v.Path, Part: v.Part, Size: v.Size, Began: v.Began}
}

func (r *restorer) drop(v *state.RestoringVolume) {
	r.all = slices.DeleteFunc(slices.Clone(r.all), func(other *state.RestoringVolume) bool { return other == v })
}

// note records the result of a step, and returns its error with the volume's name.
func note(v *state.RestoringVolume, next state.VolumeStage, err error) error {
	if err != nil {
		v.Problem = err.Error()
		return fmt.Errorf("the volume of %s: %w", v.Claim, err)
	}
	v.Stage, v.Problem = next, ""
	return nil
}

// Unpack takes the recorded volumes out of their backup, and changes none that is in use. Each goes to its node, or if
// that does not answer, to this node's disk until it does.
func Unpack(ctx context.Context, m *machine.Machine, source backup.Source, want *backup.Manifest) error {
	return withRestorer(ctx, m, func(r *restorer) error {
		var failures error
		var taken []*state.RestoringVolume
		read, err := source.Read(ctx, m, backup.Sinks{Volume: func(saved backup.Volume, copyTo func(io.Writer) error) error {
			for _, v := range r.all {
				if v.Claim == saved.Claim && v.Backup == source.File && v.Stage == "" {
					taken, failures = append(taken, v), errors.Join(failures, r.unpack(ctx, v, copyTo))
				}
			}
			return nil
		}})
		if err == nil && read.Snapshot != want.Snapshot {
			err = fmt.Errorf("%s was replaced meanwhile", source.File)
		}
		// A volume is known to be whole only at the end of the file.
		for _, v := range taken {
			if err != nil {
				v.Stage = ""
			}
		}
		return cmp.Or(err, failures)
	})
}

func (r *restorer) unpack(ctx context.Context, v *state.RestoringVolume, copyTo func(io.Writer) error) error {
	write := func(to io.Writer) error { return backup.Compress(to, copyTo) }
	_, unreached := r.reach(ctx, v.Node)
	if unreached == nil {
		return r.stage(ctx, v, write)
	} else if v.Held {
		return note(v, "", unreached)
	}
	if err := r.spool(v, write); err != nil {
		return note(v, "", fmt.Errorf("%w; it cannot wait here, since %w", unreached, err))
	}
	v.Stage, v.Problem = state.VolumeSpooled, unreached.Error()
	return nil
}

func (r *restorer) spool(v *state.RestoringVolume, write func(io.Writer) error) error {
	if err := errors.Join(backup.CheckRoom(r.m, r.own, state.SpoolDir, v.Size), os.MkdirAll(r.m.Path(state.SpoolDir), 0o700)); err != nil {
		return err
	}
	file, err := os.OpenFile(r.m.Path(spoolFile(v)), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(write(backup.LeavingRoom(r.m, r.own, state.SpoolDir, file)), file.Sync(), file.Close(), machine.SyncFile(r.m.Path(state.SpoolDir)))
}

// stage sends a volume to its node, where it waits beside its place.
func (r *restorer) stage(ctx context.Context, v *state.RestoringVolume, write func(io.Writer) error) error {
	if v.IfMissing {
		if now, err := r.call(ctx, v.Node, opMeasure, nil, folderOf(v)); err != nil {
			return note(v, "", err)
		} else if !now[0].Missing {
			r.drop(v)
			return nil
		}
	}
	r.m.Notef("sending the volume of %s to %s, %d MiB", v.Claim, v.Node, v.Size>>20)
	stream, sender := io.Pipe()
	written := make(chan struct{})
	go func() {
		sender.CloseWithError(write(sender))
		close(written)
	}()
	_, err := r.call(ctx, v.Node, opReceive, stream, folderOf(v))
	stream.Close()
	<-written
	return note(v, state.VolumeStaged, err)
}

func (r *restorer) unspool(ctx context.Context, v *state.RestoringVolume) error {
	file, err := os.Open(r.m.Path(spoolFile(v)))
	if err != nil {
		v.Stage = ""
		return note(v, "", err)
	}
	defer file.Close()
	return r.stage(ctx, v, func(to io.Writer) error {
		_, err := io.Copy(to, file)
		return err
	})
}
