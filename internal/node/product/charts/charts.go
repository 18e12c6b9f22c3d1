// Package charts keeps the product's Helm releases at the version that the cluster's nodes have installed.
//
// The cluster records the version that runs, and the attempt to reach another. An attempt ends in one of two ways:
// every chart is at the new version and has passed the verdict, or every chart is back. One that was interrupted
// is taken back by whichever control plane finds it. Helm is not imported: it is run from an installed release.
package charts

import (
	"context"
	"errors"
	"time"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/site/edits"
	"hyperpack/internal/node/product/values"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

// Caller says who asks for the charts to be applied. That decides what is tried again, and what counts as a failure.
type Caller int

const (
	// Monitor tries no version again that has failed. It leaves alone what may be an operator's own run of Helm.
	Monitor Caller = iota
	// Boot tries no version again that has failed, and waits for no other control plane.
	Boot
	// Installer tries a failed version again. It does not judge charts that it has not changed, so that a
	// broken product does not undo a fix to the node.
	Installer
	// Operator also judges the charts that are unchanged, and makes again a workload that was deleted.
	Operator
	// Rollout is Operator, but waits for no other node: it has seen to those itself.
	Rollout
)

// Request is what Apply is asked for.
type Request struct {
	Caller Caller
	// Slot is the release whose charts are wanted. If that is not the release in use, InUse is: its charts are
	// then applied again only by a rollout.
	Slot  *installed.Slot
	InUse *releaseinfo.Release
	// Values replace the site's. They are stored once the product runs with them.
	Values values.Set
	// Timeout is how long a hook may take, and how long the workloads may go without progress.
	Timeout time.Duration
	// RestoreData, if set, gives the charts the data that they had. It is called once they are all applied, and before they
	// are judged. Their hooks do not run, since those would meet the later data.
	RestoreData func(context.Context) error
}

// patience is how long the API server may fail to answer.
const patience = time.Minute

// cluster is the product's cluster, as one control plane sees it.
type cluster struct {
	m     *machine.Machine
	node  *state.Node
	api   *kube.Client
	store edits.Store
	// hide takes the site's values out of another program's words.
	hide func(string) string
	// token is that of the attempt that this run holds.
	token string
}

// withCluster calls do only on a control plane that has a cluster.
func withCluster(m *machine.Machine, do func(*cluster) error) error {
	node, err := state.ReadIfAny(m)
	if err != nil || node == nil || !node.ControlPlane || !m.Exists(pki.AdminKubeconfig(m)) {
		return err
	}
	return kube.As(m, pki.AdminKubeconfig(m), func(api *kube.Client) error {
		store := edits.Store{Client: api, Node: node.Name, Now: m.Clock.Now}
		return do(&cluster{m: m, node: node, api: api, store: store, hide: hiderOf(values.ReadFiles(m).Set)})
	})
}

func (c *cluster) retry(ctx context.Context, request func(context.Context) error) error {
	return c.m.Poll(ctx, patience, request)
}

// Apply brings the cluster's charts to those of the release in use, with the site's values. If they fail, it takes
// all of them back. It makes no revision where nothing is new, and does nothing on a worker.
func Apply(ctx context.Context, m *machine.Machine, request Request) error {
	if err := checkNames(request.Slot.Release, request.Values); err != nil {
		return err
	}
	return withCluster(m, func(c *cluster) error {
		// A failure that the monitor or another control plane has recorded since this run began is this run's too.
		var atStart *record
		if err := c.retry(ctx, func(ctx context.Context) (err error) { atStart, err = c.readRecord(ctx); return err }); err != nil {
			return err
		}
		if atStart.resourceVersion == "" && len(request.Slot.Release.Charts) == 0 {
			return nil
		}
		held, err := m.WaitForLock(ctx, nodeLock)
		if err != nil {
			return err
		}
		defer held.Close()
		for {
			r, err := c.recover(ctx, request.Timeout, request.Caller != Boot)
			if err == nil {
				err = c.apply(ctx, request, atStart, r)
			}
			if !errors.Is(err, errRaced) {
				return err
			} else if request.Caller == Boot {
				return nil
			}
		}
	})
}

// Undo takes back an attempt that was interrupted, if there is one.
func Undo(ctx context.Context, m *machine.Machine, timeout time.Duration) error {
	return withCluster(m, func(c *cluster) error {
		held, err := m.WaitForLock(ctx, nodeLock)
		if err != nil {
			return err
		}
		defer held.Close()
		for {
			if _, err := c.recover(ctx, timeout, true); !errors.Is(err, errRaced) {
				return err
			}
		}
	})
}

// Due reports whether Apply has something to change. It changes nothing, and is true where the cluster does not answer.
func Due(ctx context.Context, m *machine.Machine, request Request) bool {
	due := len(request.Slot.Release.Charts) > 0
	_ = withCluster(m, func(c *cluster) error {
		return machine.Briefly(ctx, func(ctx context.Context) error {
			r, err := c.readRecord(ctx)
			if err != nil || !due {
				return err
			}
			p, err := c.plan(ctx, request, r)
			due = err != nil || len(p.steps) > 0 && p.waiting == ""
			return err
		})
	})
	return due
}
