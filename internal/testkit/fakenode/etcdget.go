package fakenode

import (
	"context"
	"fmt"
	"strings"

	"hyperpack/internal/node/machine"
)

// Get gives the namespace kube-system, as an API server that stores JSON would have left it.
func (c etcdClient) Get(_ context.Context, key string) (value []byte, err error) {
	if !strings.HasSuffix(key, "/namespaces/kube-system") {
		return nil, fmt.Errorf("the fake etcd does not model the key %s", key)
	}
	err = c.ask(func(*Raft, machine.EtcdMember) error {
		value = c.Cluster.objects[SystemNamespace]
		return nil
	})
	return value, err
}
