// Package nodetools runs before the main functions of crictl and etcdctl, and points them at this node.
package nodetools

import (
	"log"
	"os"

	"hyperpack/internal/node/tooldefaults"
)

// Crictl names the node's runtime.
func Crictl() { export(tooldefaults.Crictl) }

// Etcdctl names the node's etcd, and a client's credentials.
func Etcdctl() { export(tooldefaults.Etcdctl) }

func export(defaults func(tooldefaults.Call) map[string]string) {
	for name, value := range defaults(tooldefaults.Call{Root: "/", Args: os.Args[1:], Getenv: os.Getenv}) {
		if err := os.Setenv(name, value); err != nil {
			log.Fatal(err)
		}
	}
}
