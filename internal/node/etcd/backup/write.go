package backup

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"net/url"
	"os"
	"path"
	"slices"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Lock is held while a backup is written or restored. It is not the node's, which an upgrade may hold.
const Lock machine.Lock = "/run/hyperkube/backup.lock"

// etcdPatience covers a restart of etcd, and the timer's run just after a boot.
const etcdPatience = time.Minute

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

// Write takes a backup while the cluster runs, and returns its path. The target is a file or a folder.
// With "" it is the node's own folder, where older backups are then pruned.
func Write(ctx context.Context, m *machine.Machine, target string) (file string, err error) {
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
	if target == "" || settings.holds(target) {
		err = settings.CheckMount(m)
	}
	if target != "" {
		if err != nil {
			return "", err
		}
		return writeTo(ctx, m, node, settings, target)
	}
	if err == nil {
		err = os.MkdirAll(m.Path(settings.Dir), 0o700)
	}
	if err == nil {
		file, err = writeTo(ctx, m, node, settings, settings.Dir)
	}
	if err == nil {
		err = errors.Join(prune(m, settings, node.Name, file), settings.keepMount(ctx, m))
	}
	return file, errors.Join(err, noteFailure(m, err))
}

func writeTo(ctx context.Context, m *machine.Machine, node *state.Node, settings Settings, target string) (string, error) {
	b := &Manifest{Format: format, Time: m.Clock.Now().UTC().Truncate(time.Second), Node: *node, Scheduled: settings.Scheduled()}
	b.Never = settings.Schedule == kubeenv.Never
	if info, err := os.Stat(m.Path(target)); err == nil && info.IsDir() {
		target = path.Join(target, fileName(node.Name, b.Time))
	}
	if err := checkTarget(m, target); err != nil {
		return "", err
	}
	// Under one name, so that the next run clears what a killed one left. Nodes may share the folder.
	partial := path.Join(path.Dir(target), ".hyperkube-"+node.Name+".part")
	snapshot, err := createAfresh(m, partial)
	if err != nil {
		return "", err
	}
	defer snapshot.Close()
	if err := os.Remove(m.Path(partial)); err != nil {
		return "", err
	}
	if err := b.fill(ctx, m, settings, snapshot, path.Dir(target)); err != nil {
		return "", err
	}
	out, err := createAfresh(m, partial)
	if err != nil {
		return "", err
	}
	defer os.Remove(m.Path(partial))
	err = b.encode(out, interruptible{ctx, io.NewSectionReader(snapshot, 0, b.Snapshot.Size)})
	if err = errors.Join(err, out.Sync(), out.Close()); err == nil {
		err = os.Rename(m.Path(partial), m.Path(target))
	}
	if err == nil {
		err = m.SyncDisk(target)
	}
	if err != nil {
		return "", fmt.Errorf("writing %s: %w", target, err)
	}
	// The backup may well be on another disk because this one is full.
	if err := state.LastBackupFile.Write(m, state.LastBackup{Time: b.Time, File: target}); err != nil {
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
	if err != nil || info.Mode().IsRegular() && (info.Size() == 0 || isBackup(m, target)) {
		return nil //nolint:nilerr // Writing says what is wrong with the path.
	}
	return fmt.Errorf("%s is there and is not a backup, so it is not overwritten; name another file", target)
}

// peek reads the start of a file's archive. It gives the zero value for a file that is not an archive.
func peek[T any](m *machine.Machine, name string, read func(*tar.Reader) T) (zero T) {
	file, err := os.Open(m.Path(name))
	if err != nil {
		return zero
	}
	defer file.Close()
	plain, err := decompress(file)
	if err != nil {
		return zero
	}
	defer plain.Close()
	return read(tar.NewReader(plain))
}

func isBackup(m *machine.Machine, name string) bool {
	return peek(m, name, func(archive *tar.Reader) bool {
		header, err := archive.Next()
		return err == nil && header.Name == manifestName
	})
}

// fill takes the snapshot first: a key is on the disk before anything is encrypted with it.
func (b *Manifest) fill(ctx context.Context, m *machine.Machine, settings Settings, snapshot *os.File, dir string) (err error) {
	member, err := etcd.Local(m)
	if err != nil {
		return err
	}
	size, err := b.askEtcd(ctx, m, member)
	if err != nil {
		return fmt.Errorf("etcd does not answer, so there is no backup: %w; see `hyperkube node status`", err)
	}
	space, err := m.Space(dir)
	if err != nil {
		return err
	}
	// The disk may be etcd's own, which must not fill. Encrypted Secrets do not compress.
	const spare = 64 << 20
	if err := etcd.CheckRoom([]etcd.Need{{For: "a backup", Dir: dir, Bytes: 2*size + spare, Space: space}}); err != nil {
		return err
	}
	if err := member.Snapshot(ctx, snapshot); err != nil {
		return fmt.Errorf("taking etcd's snapshot: %w", err)
	}
	if b.Snapshot, err = checkSnapshot(snapshot); err != nil {
		return err
	}
	env, err := kubeenv.Read(m.Path(component.KubeEnvFile))
	if err != nil {
		env = &kubeenv.Env{}
		m.Notef("warning: %v; a restore on a new machine will need --env", err)
	}
	advertised, _ := state.ServerFlags(m, component.APIServer).Lookup("advertise-address")
	if ip, err := netip.ParseAddr(advertised); err == nil {
		b.Addresses = append(b.Addresses, ip)
	}
	if b.Files, err = collect(m, env, settings.Dir); err != nil {
		return err
	}
	if b.Cluster, err = state.ReadCluster(m); err != nil {
		return err
	}
	if err := b.identify(ctx, m, member); err != nil {
		return err
	}
	if b.Settings, err = state.ReadSettings(m); err != nil {
		return err
	}
	if err := cmp.Or(b.check(), b.checkKeys(m)); err != nil {
		return fmt.Errorf("the backup could not be restored, so none is written: %w", err)
	}
	return nil
}

// askEtcd notes the members, and returns the size of the database. It needs no quorum.
func (b *Manifest) askEtcd(ctx context.Context, m *machine.Machine, member machine.Etcd) (int64, error) {
	var status machine.EtcdStatus
	var members []machine.EtcdMember
	if err := m.Poll(ctx, etcdPatience, func(ctx context.Context) (err error) {
		if status, err = member.Status(ctx); err == nil {
			members, err = member.Members(ctx)
		}
		return err
	}); err != nil {
		return 0, err
	}
	if status.Leader == 0 {
		m.Notef("warning: this member of etcd has no leader, so the backup lacks what the others have stored without it")
	}
	if status.HasAlarm("CORRUPT") {
		m.Notef("warning: etcd has found its members' data to differ, so this backup may be damaged; see `hyperkube node check`")
	}
	for _, each := range members {
		if each.ID == status.ID {
			continue
		}
		if each.Name != "" {
			b.Peers = append(b.Peers, each.Name)
		}
		if peer, err := url.Parse(each.PeerURL); err == nil {
			if ip, err := netip.ParseAddr(peer.Hostname()); err == nil {
				b.Addresses = append(b.Addresses, ip)
			}
		}
	}
	slices.Sort(b.Peers)
	return status.Size, nil
}

// checkSnapshot compares the database with the digest that etcd sends after it.
func checkSnapshot(file *os.File) (Content, error) {
	info, err := file.Stat()
	if err != nil {
		return Content{}, err
	}
	hash, sent := sha256.New(), make([]byte, sha256.Size)
	whole := io.NewSectionReader(file, 0, info.Size())
	if _, err = io.CopyN(hash, whole, info.Size()-sha256.Size); err == nil {
		_, err = io.ReadFull(whole, sent)
	}
	if err != nil || !slices.Equal(sent, hash.Sum(nil)) {
		return Content{}, errors.Join(errors.New("etcd's snapshot did not arrive whole; try again"), err)
	}
	hash.Write(sent)
	return Content{info.Size(), fmt.Sprintf("%x", hash.Sum(nil))}, nil
}
