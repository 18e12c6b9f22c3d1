package etcd

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"

	"hyperpack/internal/model/etcdrestore"
)

// restore makes a new data folder from a snapshot. Its revision is above any that a client can have
// seen and counts as compacted, so every watch ends and its client lists anew.
func restore(request etcdrestore.Request) error {
	if request.Snapshot != "" {
		return restoreBackup(request)
	}
	if !wal.Exist(datadir.ToWALDir(request.Copy)) {
		return errors.New("the snapshot lacks etcd's log, which --wal-dir keeps elsewhere, so it cannot be restored")
	}
	saved, err := inspect(request.Copy)
	if err != nil {
		return fmt.Errorf("the snapshot is damaged: %w", err)
	}
	if len(saved.members) != 1 {
		return fmt.Errorf("the snapshot is of an etcd with %d members, and one of several must not go back alone", len(saved.members))
	}
	member := saved.members[0]
	if err := replay(request.Reader, request.Copy, member.Name); err != nil {
		return err
	}
	if saved, err = inspect(request.Copy); err != nil {
		return err
	}
	abandoned, err := inspect(request.Abandoned)
	revision := max(saved.reached, abandoned.reached) + etcdrestore.Margin
	if errors.Is(err, bolterrors.ErrTimeout) {
		return fmt.Errorf("an etcd still runs on %s; stop it", request.Abandoned)
	} else if err != nil {
		revision += etcdrestore.BlindMargin
	}
	// The log has served, and its room is wanted for the new one.
	if err := os.RemoveAll(datadir.ToWALDir(request.Copy)); err != nil {
		return err
	}
	// The cluster's and the storage's version stay as Reader left them, whichever etcd this is.
	return snapshot.NewV3(zap.NewNop()).Restore(snapshot.RestoreConfig{
		SnapshotPath: datadir.ToBackendFileName(request.Copy), SkipHashCheck: true, OutputDataDir: request.Output,
		Name: member.Name, PeerURLs: member.PeerURLs,
		InitialCluster:      member.Name + "=" + strings.Join(member.PeerURLs, ","+member.Name+"="),
		InitialClusterToken: embed.NewConfig().InitialClusterToken,
		RevisionBump:        uint64(revision - saved.newest), MarkCompacted: true,
	})
}

// database is what a data folder's database says of itself.
type database struct {
	// newest is the revision of the last change that it keeps. A compaction may have reached further.
	newest, reached int64
	// members have the names and peer URLs that their flags gave them.
	members []membership.Member
}

func inspect(dataDir string) (database, error) {
	return inspectFile(datadir.ToBackendFileName(dataDir))
}

func inspectFile(file string) (found database, err error) {
	// bbolt maps the file, and panics at a damaged page.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%v", fault)
		}
	}()
	const lockWait = 10 * time.Second
	db, err := bolt.Open(file, 0o400, &bolt.Options{ReadOnly: true, Timeout: lockWait})
	if err != nil {
		return found, err
	}
	defer db.Close()
	err = db.View(func(tx *bolt.Tx) error {
		if key, _ := tx.Bucket(schema.Key.Name()).Cursor().Last(); key != nil {
			found.newest = mvcc.BytesToRev(key).Main
		}
		found.reached = found.newest
		if compacted := tx.Bucket(schema.Meta.Name()).Get(schema.ScheduledCompactKeyName); compacted != nil {
			found.reached = max(found.newest, mvcc.BytesToRev(compacted).Main)
		}
		return tx.Bucket(schema.Members.Name()).ForEach(func(_, value []byte) error {
			found.members = append(found.members, membership.Member{})
			return json.Unmarshal(value, &found.members[len(found.members)-1])
		})
	})
	return found, err
}
