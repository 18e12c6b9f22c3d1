package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Lock is held while a backup is written or restored. It is not the node's, which an upgrade may hold.
const Lock machine.Lock = "/run/hyperkube/backup.lock"

// Supported returns why a node can take no backup, or nil.
func Supported(node *state.Node) error {
	switch {
	case !node.ControlPlane:
		return errors.New("a worker holds none of the cluster's data; run this on a control plane")
	case !node.RunsEtcd() && node.EtcdDataDir != "":
		return errors.New("in `kubeadm` mode etcd is kubeadm's; use `hyperkube etcdctl snapshot save`, and copy /etc/kubernetes/pki")
	case !node.RunsEtcd():
		return errors.New("the cluster's data is in an outside etcd; back that up, and copy /etc/kubernetes/pki")
	}
	return nil
}

// Write takes a backup of the cluster alone while it runs, and returns its path. The target is a file or a folder.
// With "" it is the node's own folder, where older backups are then pruned.
func Write(ctx context.Context, m *machine.Machine, target string) (file string, err error) {
	return WriteWithVolumes(ctx, m, target, nil)
}

// WriteWithVolumes is Write with those of a source's volumes that it can get.
func WriteWithVolumes(ctx context.Context, m *machine.Machine, target string, source VolumeSource) (file string, err error) {
	held, err := m.WaitForLock(ctx, Lock)
	if err != nil {
		return "", err
	}
	defer held.Close()
	if err := CheckNoRestore(m); err != nil {
		return "", err
	}
	node, err := state.Read(m)
	if err == nil {
		err = Supported(node)
	}
	if err != nil {
		return "", err
	}
	settings, err := ReadSettings(m)
	if err != nil {
		return "", err
	}
	// Keys that set-up has not applied yet count too, since a plain copy cannot be taken back.
	asked, err := kubeenv.ReadRecipients(m.Path(component.KubeEnvFile))
	if settings.Recipients = cmp.Or(asked, settings.Recipients); err != nil && settings.Recipients == "" {
		err = fmt.Errorf("no backup was taken, since it could not be encrypted: %w", err)
	} else if err != nil {
		m.Notef("warning: the backup is encrypted to the earlier keys: %v", err)
		err = nil
	}
	if err == nil && (target == "" || settings.holds(target)) {
		err = settings.CheckMount(m)
	}
	if target != "" {
		if err != nil {
			return "", err
		}
		return writeTo(ctx, m, node, settings, target, source)
	}
	if err == nil {
		err = os.MkdirAll(m.Path(settings.Dir), 0o700)
	}
	if err == nil {
		file, err = writeTo(ctx, m, node, settings, settings.Dir, source)
	}
	if err == nil {
		err = errors.Join(prune(m, settings, node.Name, file), settings.keepMount(ctx, m))
	}
	return file, errors.Join(err, noteFailure(m, err))
}

func writeTo(ctx context.Context, m *machine.Machine, node *state.Node, settings Settings, target string, source VolumeSource) (string, error) {
	b := &Manifest{Format: clusterFormat, Time: m.Clock.Now().UTC().Truncate(time.Second), Node: *node, Scheduled: settings.Scheduled()}
	b.Never = settings.Schedule == kubeenv.Never
	name := fileName{node: node.Name, taken: b.Time, encrypted: settings.Recipients != ""}
	info, err := os.Stat(m.Path(target))
	inFolder := err == nil && info.IsDir()
	if inFolder {
		target = path.Join(target, name.String())
	}
	if err := checkTarget(m, target); err != nil {
		return "", err
	}
	d := draft{Manifest: b, m: m, file: path.Join(path.Dir(target), unfinishedName(node.Name)), recipients: settings.Recipients, source: source}
	defer os.Remove(m.Path(d.file))
	if d.snapshot, err = createAfresh(m, d.file); err != nil {
		return "", err
	}
	snapshotFile := d.file
	if name.encrypted {
		// Nothing plain may touch the backups' disk.
		snapshotFile = plainSnapshot
		d.snapshot.Close()
		if d.snapshot, err = createAfresh(m, snapshotFile); err != nil {
			return "", err
		}
	}
	defer d.snapshot.Close()
	if err = b.fill(ctx, m, settings, d.snapshot, path.Dir(snapshotFile), path.Dir(target)); err == nil {
		err = checkDatabase(ctx, m, snapshotFile)
	}
	// From here on the snapshot is only an open file, which no kill leaves behind.
	if err := errors.Join(err, m.Remove(snapshotFile)); err != nil {
		return "", err
	}
	if source != nil {
		d.survey(ctx)
		defer source.Close(ctx)
	}
	err = d.write(ctx)
	if name.partial = len(b.LeftOut) > 0; inFolder {
		target = path.Join(path.Dir(target), name.String())
	} else if was, _ := peek(m, target); was && name.partial && err == nil {
		m.Notef("warning: %s stays as it is, since it may hold what this backup lacks", target)
		target += partialMark
		err = checkTarget(m, target)
	}
	if err == nil {
		err = os.Rename(m.Path(d.file), m.Path(target))
	}
	if err == nil {
		err = m.SyncDisk(target)
	}
	if err != nil {
		return "", fmt.Errorf("writing %s: %w", target, err)
	}
	last := state.LastBackup{Time: b.Time, File: target, Encrypted: name.encrypted, Volumes: len(b.Volumes), LeftOut: b.LeftOut, Changed: d.changed}
	for _, flaw := range Flaws(last) {
		m.Notef("warning: the backup %s", flaw)
	}
	// The backup may well be on another disk because this one is full.
	if err := state.LastBackupFile.Write(m, last); err != nil {
		m.Notef("warning: `hyperkube node check` will not know of this backup: %v", err)
	}
	return target, nil
}

func createAfresh(m *machine.Machine, name string) (*os.File, error) {
	if err := m.Remove(name); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(m.Path(name), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, fmt.Errorf("the folder %s cannot take a backup: %w; make it, or name another", path.Dir(name), errors.Unwrap(err))
	}
	return file, nil
}

// checkTarget lets a backup replace only another, or an empty file such as mktemp makes.
func checkTarget(m *machine.Machine, target string) error {
	info, err := os.Lstat(m.Path(target))
	if err != nil {
		return nil //nolint:nilerr // Writing says what is wrong with the path.
	}
	if info.Mode().IsRegular() {
		if isBackup, _ := peek(m, target); isBackup || info.Size() == 0 {
			return nil
		}
	}
	return fmt.Errorf("%s is there and is not a backup, so it is not overwritten; name another file", target)
}
