package fakenode

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"hyperpack/internal/model/etcdrestore"
	"hyperpack/internal/node/machine"
)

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
	if !slices.Equal(command.Args[1:], []string{etcdrestore.Verb}) {
		return "", fmt.Errorf("the fake etcd cannot %q", command.Args[1:])
	}
	return "", etcdrestore.Serve(command.Stdin, func(request etcdrestore.Request) error {
		if request.Snapshot != "" {
			if err := errors.Join(n.Change("restore a backup as", request.Member.Name), os.MkdirAll(request.Output+"/member/snap", 0o700)); err != nil {
				return err
			}
			return os.Link(request.Snapshot, request.Output+"/member/snap/db")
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
