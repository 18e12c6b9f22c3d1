package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"hyperpack/internal/node/machine"
)

// keyReader is a member of etcd that runs. It answers from its own copy, so it needs no quorum.
type keyReader interface {
	Get(ctx context.Context, key string) (value []byte, err error)
}

// identify takes the cluster's UID from etcd itself. The node's record says what the data should be, not what it is.
func (b *Manifest) identify(ctx context.Context, m *machine.Machine, member machine.Etcd) error {
	reader, runs := member.(keyReader)
	if !runs || b.Cluster == nil {
		return nil
	}
	key := path.Join(cmp.Or(b.Cluster.EtcdPrefix, "/registry"), "namespaces/kube-system")
	value, err := machine.Ask(ctx, func(ctx context.Context) ([]byte, error) { return reader.Get(ctx, key) })
	if err != nil {
		return fmt.Errorf("asking etcd which cluster it holds: %w", err)
	}
	if len(value) == 0 {
		return errors.New("etcd holds no cluster, so there is no backup; see `hyperkube node check`")
	}
	// The operator's own provider may encrypt namespaces. Then use the UID in the record, which set-up has checked.
	uid := cmp.Or(namespaceUID(value), b.Cluster.UID)
	if b.Cluster.UID != "" && uid != b.Cluster.UID {
		m.Notef("warning: etcd holds the cluster %s, not this node's %s, whose backups are all kept; see `hyperkube node check`",
			uid, b.Cluster.UID)
	}
	b.Cluster.UID = uid
	return nil
}

// namespaceUID reads a Namespace as the API server stores it. It returns "" for anything else.
func namespaceUID(stored []byte) string {
	var namespace corev1.Namespace
	var envelope runtime.Unknown
	if rest, isProtobuf := bytes.CutPrefix(stored, []byte("k8s\x00")); !isProtobuf {
		_ = json.Unmarshal(stored, &namespace)
	} else if envelope.Unmarshal(rest) != nil || namespace.Unmarshal(envelope.Raw) != nil {
		return ""
	}
	return string(namespace.UID)
}

// clusterID tells apart the clusters that backups are of, or is "". The CA would not do: it can be rotated, and an
// empty etcd that starts with the same keys is another cluster.
func (b *Manifest) clusterID() string {
	if b.Cluster == nil || b.Cluster.UID == "" {
		return ""
	}
	return contentOf([]byte(b.Cluster.UID)).SHA256
}

// peek reads only the start of a file, and needs no key. cluster is the clusterID, or "" if this release cannot read that.
func peek(m *machine.Machine, name string) (isBackup bool, cluster string) {
	file, err := os.Open(m.Path(name))
	if err != nil {
		return false, ""
	}
	defer file.Close()
	var label clusterLabel
	plain, err := open(file, Identities{&label})
	if err != nil {
		return label != "", string(label)
	}
	defer plain.Close()
	start := bufio.NewReader(plain)
	if first, _ := start.Peek(len(manifestName) + 1); string(first) != manifestName+"\x00" {
		return false, ""
	}
	if b, err := readManifest(tar.NewReader(start)); err == nil {
		return true, b.clusterID()
	}
	return true, ""
}
