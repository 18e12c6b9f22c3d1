package fakenode

import (
	"errors"
	"fmt"
	"os"
	"slices"

	bolt "go.etcd.io/bbolt"

	"hyperpack/internal/model/etcdguard"
	"hyperpack/internal/model/etcdrestore"
	"hyperpack/internal/node/machine"
)

// DamagedDatabase is the only content of a database that etcd's check finds fault with.
const DamagedDatabase = "damaged"

// cp copies a folder, as a snapshot is copied.
func (n *Node) cp(command machine.Command) (string, error) {
	from, to := command.Args[len(command.Args)-2], command.Args[len(command.Args)-1]
	if err := n.Change("cp", from[len(n.Root):]); err != nil {
		// As on a full disk, a part is left.
		return "", errors.Join(err, os.MkdirAll(to+"/snap", 0o700))
	}
	if from == n.Path(n.flag("etcd", "data-dir")+"/member") && n.runs("etcd") {
		n.T.Error("etcd's data was copied while etcd ran")
	}
	return "", os.CopyFS(to, os.DirFS(from))
}

// etcd restores a snapshot by copying it. It notes the text of the binary that is to read the data.
func (n *Node) etcd(command machine.Command) (string, error) {
	if len(command.Args) > 2 && command.Args[1] == etcdguard.CheckVerb {
		text, err := os.ReadFile(command.Args[2])
		if string(text) == DamagedDatabase {
			return "its database cannot be read\n", nil
		}
		return "", err
	}
	if !slices.Equal(command.Args[1:], []string{etcdrestore.Verb}) {
		return "", fmt.Errorf("the fake etcd cannot %q", command.Args[1:])
	}
	return "", etcdrestore.Serve(command.Stdin, func(request etcdrestore.Request) error {
		if request.Snapshot != "" {
			if err := errors.Join(n.Change("restore a backup as", request.Member.Name), os.MkdirAll(request.Output+"/member/snap", 0o700)); err != nil {
				return err
			}
			return makeDatabase(request.Snapshot, request.Output+"/member/snap/db")
		}
		if n.runs("etcd") {
			n.T.Error("etcd's data was restored while etcd ran")
		}
		reader, err := os.ReadFile(request.Reader)
		if err := errors.Join(err, n.Change("restore for", fmt.Sprintf("%.80s", reader))); err != nil {
			return err
		}
		return os.CopyFS(request.Output, os.DirFS(request.Copy))
	})
}

// makeDatabase writes a real database, whose only revision is the snapshot's text.
func makeDatabase(snapshot, file string) error {
	text, err := os.ReadFile(snapshot)
	if err != nil {
		return err
	}
	db, err := bolt.Open(file, 0o600, nil)
	if err != nil {
		return err
	}
	return errors.Join(db.Update(func(tx *bolt.Tx) error {
		revisions, err := tx.CreateBucket([]byte("key"))
		if err != nil {
			return err
		}
		return revisions.Put([]byte("1"), text)
	}), db.Close())
}
