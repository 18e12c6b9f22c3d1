// Package etcd runs etcd, and restores its data for `hyperkube node`.
package etcd

import (
	"fmt"
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"

	"hyperpack/internal/model/etcdguard"
	"hyperpack/internal/model/etcdrestore"
)

// Main runs the component and exits.
func Main() {
	// The restore is here because it needs most of the server, which no other command should initialise.
	if len(os.Args) == 2 && os.Args[1] == etcdrestore.Verb {
		if err := etcdrestore.Serve(os.Stdin, restore); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	// It exits, and does not wait here: a new pod or sandbox is what sees a disk that was mounted meanwhile.
	if err := etcdguard.Check("/", os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
	etcdmain.Main(os.Args)
}
