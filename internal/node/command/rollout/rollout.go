// Package rollout upgrades every node of a cluster from one control-plane node, one at a time.
//
// The work is a transient unit of that node. It reaches each other node through a pod, as any administrator
// of the cluster can, and has the node's own `hyperkube node install` run there as another transient unit.
// What has been done is read from the nodes, so a rollout that was cut short needs only to be run again.
package rollout

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

const (
	// Dir holds the bundle on each node while it is needed, and the backup on the node that rolls out.
	Dir = state.RolloutDir
	// outgoing has a folder for each bundle, and keysFile. It is apart from what this node may receive meanwhile.
	outgoing = Dir + "/outgoing"
	keysFile = outgoing + "/trust.json"
	// patience is how long the cluster gets to answer, or to become healthy between two nodes.
	patience = 2 * time.Minute
)

// requestFile is how the command hands its Request to its unit.
var requestFile = state.Record[Request]{Path: state.RunDir + "/rollout.json", Format: 1}

// Request is what the command hands to its unit.
type Request struct {
	// Tag and Kubernetes are the release's.
	Tag, Kubernetes string
	// Bundles has one for each architecture.
	Bundles map[string]Bundle
	// Signed says that each bundle has its signature beside it, and that every node is to trust the keys in keysFile.
	Signed bool
	// Program is the file of the hyperkube that was asked to roll out.
	Program string
	// Skip names the nodes to leave as they are.
	Skip []string
	// Timeout is handed to each node's install.
	Timeout, DrainTimeout time.Duration
}

// Bundle is a verified bundle in Dir.
type Bundle struct {
	// ID is the payload's, which tells apart two builds with one tag.
	ID, SHA256 string
	Size       int64
	// Name is the file's, as a signed list has it.
	Name string
}

const bundleSuffix = ".tar.zst"

func (b Bundle) dir() string  { return outgoing + "/" + b.SHA256 }
func (b Bundle) path() string { return b.dir() + "/" + b.Name }

// run is one rollout.
type run struct {
	Request
	m   *machine.Machine
	own *state.Node
	// begun says that a node was found to run the release, and backedUp that there is a backup from before.
	begun, backedUp bool
}

// Work carries out the request that Start has left, and returns a line that describes the result.
func Work(ctx context.Context, m *machine.Machine) (string, error) {
	r := &run{m: m}
	var err error
	if r.Request, err = requestFile.Read(m); err != nil {
		return "", err
	} else if r.Tag == "" {
		return "", fmt.Errorf("%s holds no request; run `hyperkube node rollout BUNDLE`", requestFile.Path)
	}
	if r.own, err = controlPlane(m); err != nil {
		return "", err
	}
	// Until an earlier rollout's install has ended here, the API server may be down.
	if err := r.installOn(local{m}).resume(ctx, r.say(r.own.Name)); err != nil {
		return "", fmt.Errorf("%s: %w", r.own.Name, err)
	}
	defer tidy(m)
	if err := r.lock(ctx); err != nil {
		return "", err
	}
	defer r.unlock(context.WithoutCancel(ctx))
	return r.upgradeAll(ctx)
}

func (r *run) upgradeAll(ctx context.Context) (string, error) {
	if err := r.resumeMarked(ctx); err != nil {
		return "", err
	}
	seen, err := r.observe(ctx)
	if err != nil {
		return "", err
	}
	nodes, err := r.order(seen)
	if err != nil {
		return "", fmt.Errorf("no node was changed: %w", err)
	}
	for i, node := range nodes {
		r.m.Notef("[%d/%d] %s", i+1, len(nodes), node.Name)
		if err := r.upgrade(ctx, node); err != nil {
			return "", fmt.Errorf("stopped at %s, with %d of %d nodes on %s: %w\nRun the same command again to go on",
				node.Name, i, len(nodes), r.Tag, err)
		}
	}
	if err := r.awaitWorkloads(ctx, ""); err != nil {
		return "", fmt.Errorf("%d nodes run %s, but %w", len(nodes), r.Tag, err)
	}
	if len(nodes) < len(seen.nodes) {
		return fmt.Sprintf("every node that was not skipped runs %s", r.Tag), nil
	}
	return "every node runs " + r.Tag, nil
}

// cluster is what a rollout has observed.
type cluster struct {
	// own is the name of the node that rolls out.
	own   string
	nodes []corev1.Node
	// members is empty for an outside etcd.
	members members.Roster
}

func (r *run) observe(ctx context.Context) (seen cluster, err error) {
	seen.own = r.own.Name
	err = r.asAdmin(ctx, func(ctx context.Context, admin *kube.Client) (err error) {
		if seen.nodes, err = admin.Nodes().All(ctx, metav1.ListOptions{}); err == nil && r.own.RunsEtcd() {
			seen.members, err = members.Survey(ctx, r.m)
		}
		return err
	})
	return seen, err
}

// asAdmin tries a request as the cluster's administrator until it succeeds, since servers restart meanwhile.
func (r *run) asAdmin(ctx context.Context, request func(context.Context, *kube.Client) error) error {
	return r.m.Poll(ctx, patience, func(ctx context.Context) error {
		return kube.As(r.m, pki.AdminKubeconfig(r.m), func(admin *kube.Client) error { return request(ctx, admin) })
	})
}

// awaitHealth returns when the cluster can spare a node.
func (r *run) awaitHealth(ctx context.Context) (seen cluster, err error) {
	var said bool
	err = r.m.Poll(ctx, patience, func(context.Context) (err error) {
		if seen, err = r.observe(ctx); err == nil {
			// Nodes may have joined since the last look.
			err = r.checkVersions(seen)
		}
		if err != nil {
			return machine.Permanent(err)
		}
		if err = r.checkHealth(seen); err != nil && !said {
			said = true
			r.m.Notef("waiting up to %s: %v", patience, err)
		}
		return err
	})
	return seen, err
}

// say returns what reports a node's progress.
func (r *run) say(node string) func(string) {
	return func(line string) { r.m.Notef("  %s: %s", node, line) }
}
