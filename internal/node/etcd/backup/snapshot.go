package backup

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// etcdPatience covers a restart of etcd, and the timer's run just after a boot.
const etcdPatience = time.Minute

// plainSnapshot is where etcd's snapshot waits to be encrypted.
const plainSnapshot = state.Dir + "/.snapshot.part"

// fill takes the snapshot first: a key is on the disk before anything is encrypted with it.
func (b *Manifest) fill(ctx context.Context, m *machine.Machine, settings Settings, snapshot *os.File, snapshotDir, dir string) (err error) {
	member, err := etcd.Local(m)
	if err != nil {
		return err
	}
	size, err := b.askEtcd(ctx, m, member)
	if err != nil {
		return fmt.Errorf("etcd does not answer, so there is no backup: %w; see `hyperkube node status`", err)
	}
	space, err := m.Space(dir)
	snapshotSpace, snapshotErr := m.Space(snapshotDir)
	if err := errors.Join(err, snapshotErr); err != nil {
		return err
	}
	// The disk may be etcd's own, which must not fill. Encrypted Secrets do not compress.
	needs := []etcd.Need{
		{For: "a backup", Dir: dir, Bytes: size + spare, Space: space},
		{For: "etcd's snapshot", Dir: snapshotDir, Bytes: size, Space: snapshotSpace},
	}
	if snapshotSpace.Device != space.Device {
		needs[1].Bytes += spare
	}
	if err := etcd.CheckRoom(needs); err != nil {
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

// checkDatabase keeps a copy of damaged pages from passing for a good backup. etcd can run on them for a long time.
func checkDatabase(ctx context.Context, m *machine.Machine, snapshot string) error {
	switch damage, err := etcd.CheckFiles(ctx, m, snapshot, ""); {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case damage != "":
		return fmt.Errorf("etcd's data is damaged, so no backup is written and the earlier ones stay: %s; "+
			"take one on another control plane, or restore the last", damage)
	case err != nil:
		m.Notef("warning: the pages of etcd's snapshot were not checked: %v", err)
	}
	return nil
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
