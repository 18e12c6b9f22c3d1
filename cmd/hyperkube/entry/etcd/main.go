// Package etcd runs etcd.
package etcd

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

// Main runs the component and exits.
func Main() { etcdmain.Main(os.Args) }
