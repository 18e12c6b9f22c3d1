// Package etcd runs etcd, and restores its data for `hyperkube node`.
package etcd

import (
	"fmt"
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"

	"hyperpack/internal/model/etcdguard"
	"hyperpack/internal/model/etcdmove"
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
	if len(os.Args) > 2 && os.Args[1] == etcdguard.CheckVerb {
		damage, err := checkFiles(os.Args[2], os.Args[3:])
		exitOn(err)
		fmt.Println(damage)
		return
	}
	// It exits, and does not wait here: a new pod or sandbox is what sees a disk that was mounted meanwhile.
	exitOn(etcdguard.Check("/", os.Args[1:]))
	exitOn(etcdmove.Redirect("/"))
	etcdmain.Main(os.Args)
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}
