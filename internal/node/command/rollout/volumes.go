package rollout

import (
	"context"
	"fmt"
	"io"
	"strings"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/volumecopy"
	"hyperpack/internal/node/release/feature"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

const backupPrefix = state.RolloutDir + "/before-"

// backupBefore returns the file of the backup from before the rollout of a release.
func backupBefore(name string) string {
	return backupPrefix + strings.NewReplacer(" (", "-", " ", "-", ")", "").Replace(name) + ".backup"
}

// backUp keeps the backup from before a rollout's first run, if this is a later one.
func (r *run) backUp(ctx context.Context) error {
	file := backupBefore(r.Name)
	switch {
	case !r.own.RunsEtcd():
		r.m.Notef("warning: the cluster uses an outside etcd, so no backup is taken")
		return nil
	case r.begun && r.m.Exists(file):
		r.m.Notef("the backup from before this rollout is %s", file)
		return nil
	}
	r.m.Notef("backing the cluster up to %s", file)
	command := machine.Command{Path: machine.Self, Args: []string{"hyperkube", "node", "backup", r.m.Path(file)}}
	if !r.savesVolumes(ctx) {
		command.Args = append(command.Args, "--volumes=false")
	} else if settings, _ := backup.ReadSettings(r.m); settings.NoVolumes { // The backup reports settings that cannot be read.
		r.m.Notef("warning: the backup holds no volumes, since KUBE_BACKUP_VOLUMES is false; `--back --restore-volumes` cannot undo this rollout")
	}
	// An earlier try's volumes must not pass for this one's.
	if err := r.m.Remove(file); err != nil {
		return err
	}
	command.Stderr = &newLines{say: r.say(r.own.Name)}
	if _, err := r.m.Programs.Run(ctx, command); err != nil {
		return fmt.Errorf("no node was changed, since the backup failed for the reason above: %w", err)
	}
	// The old version may turn out to need its old data.
	var needed string
	if current, err := installed.InUse(r.m); err == nil && r.Back {
		needed = backupBefore(current.Release.Name())
	}
	for _, older := range r.m.Glob(backupPrefix + "*.backup") {
		if older != file && older != needed {
			if err := r.m.Remove(older); err != nil {
				return err
			}
		}
	}
	return nil
}

// savesVolumes reports whether a chart changes, and each release that the node may end on reads a backup with volumes.
func (r *run) savesVolumes(ctx context.Context) bool {
	return r.Charts && (!r.SameCharts || len(r.Values) > 0) && readsVolumes(ctx, r.m, "/"+installtree.Binary) &&
		(!r.Back || readsVolumes(ctx, r.m, installed.PreviousDir+"/hyperkube"))
}

func readsVolumes(ctx context.Context, m *machine.Machine, binary string) bool {
	has, _ := feature.Ask(ctx, m, binary)
	return has[feature.VolumeBackups]
}

// holdVolumes brings the volumes from before this release to their nodes, where they wait for the charts. That is done
// before the rollout's unit starts, which so needs no secret key. Until the result is closed, the monitor leaves them there.
func holdVolumes(ctx context.Context, m *machine.Machine, identities backup.Identities, dryRun bool) (io.Closer, error) {
	current, err := installed.InUse(m)
	if err != nil {
		return nil, err
	}
	source := backup.Source{File: backupBefore(current.Release.Name()), Identities: identities}
	if !m.Exists(source.File) {
		return nil, fmt.Errorf("this node has no backup from before %s; run this on the node that rolled it out, "+
			"or go back without --restore-volumes and then run `hyperkube node restore --volumes FILE`", current.Release.Name())
	}
	if !readsVolumes(ctx, m, installed.PreviousDir+"/hyperkube") {
		return nil, fmt.Errorf("this node has no previous release that restores volumes; first run `hyperkube node restore --volumes %s`", source.File)
	}
	b, err := source.Read(ctx, m, backup.Sinks{})
	if err != nil {
		return nil, err
	}
	if len(b.LeftOut) > 0 {
		return nil, fmt.Errorf("%s lacks %s\nTo put back those that it has, go back without --restore-volumes, "+
			"and then run `hyperkube node restore --volumes %[1]s`", source.File, strings.Join(b.LeftOut, "\nand "))
	}
	chosen, err := volumecopy.ForClaims(ctx, m, source, b, nil)
	if err != nil {
		return nil, err
	}
	for _, v := range chosen {
		v.Held = true
		m.Notef("the volume of %s is to go back to %s", v.Claim, b.Time.Format("2006-01-02 15:04:05 MST"))
	}
	lock, err := m.WaitForLock(ctx, volumecopy.RestoreLock)
	if err != nil || dryRun {
		return lock, err
	}
	if err = volumecopy.Add(m, chosen); err == nil {
		err = volumecopy.Unpack(ctx, m, source, b)
	}
	if err != nil {
		lock.Close()
		return nil, err
	}
	return lock, nil
}
