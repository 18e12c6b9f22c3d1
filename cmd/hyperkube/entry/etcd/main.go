// Package etcd runs etcd, and restores its data for `hyperkube node`.
package etcd

import (
	"fmt"
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"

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
	etcdmain.Main(os.Args)
}
