package balancer

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/state"
)

// A restored cluster has the keys and the UID of the one that it replaces. What tells them apart is etcd's revision, which a
// restore raises by a billion or more, or by a million for each second since the restore before.
const (
	// restoreGap is how far a server must be behind to be from before a restore. A small cluster writes less in a year.
	restoreGap = 100_000_000
	// markStep keeps the record from being written for ordinary progress.
	markStep = restoreGap / 10
)

var errReplaced = errors.New("it holds the cluster from before a restore: run `hyperkube node reset --force` there, " +
	"or to follow it after all, remove " + state.BalancerFile.Path + " here and restart the balancer")

// checkRevision fails for a server that a restore has replaced, and takes note of a restore that is new to this node.
func (b *Balancer) checkRevision(ctx context.Context, server string) error {
	revision, err := b.asker.revision(ctx, server)
	for {
		mark := b.mark.Load()
		switch {
		case mark == 0 && err != nil, kube.StatusCode(err) == http.StatusUnauthorized:
			// With no restore there is nothing to tell apart. A server that refuses the node's certificate gives it no orders.
			return nil //nolint:nilerr // As above.
		case err != nil:
			return err
		case revision < mark-restoreGap:
			return errReplaced
		case revision < mark+markStep || b.mark.CompareAndSwap(mark, revision):
			return nil
		}
	}
}

// mayBeReplaced is for a server that is not ready. Once there has been a restore, it must show that it is not from before.
func (b *Balancer) mayBeReplaced(ctx context.Context, server string) bool {
	ctx, cancel := context.WithTimeout(ctx, b.pace.Timeout)
	defer cancel()
	return b.mark.Load() > 0 && b.checkRevision(ctx, server) != nil
}

// revision asks for Services, which a node may list even where it has no Node, as in a cluster from before it joined.
func (a asker) revision(ctx context.Context, server string) (int64, error) {
	client, err := kube.ForHTTPClient("https://"+server, a.http)
	if err != nil {
		return 0, err
	}
	var list metav1.PartialObjectMetadataList
	body, err := client.Raw(ctx, "/api/v1/namespaces/default/services?fieldSelector=metadata.name%3Dkubernetes")
	if err == nil {
		err = json.Unmarshal(body, &list)
	}
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(list.ResourceVersion, 10, 64)
}
