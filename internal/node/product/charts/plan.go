package charts

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/values"
)

// RolloutLease exists in kube-system while a rollout is under way.
const RolloutLease = "hyperkube-rollout"

const (
	// operatorsTurn is how long the monitor takes a pending revision that is not ours for an operator's run of Helm.
	operatorsTurn = 10 * time.Minute
	// firstInstallTries limits how often a first install is taken up again because its pods became ready after all.
	firstInstallTries = 3
)

// plan is what it takes to reach a version.
type plan struct {
	to   version
	site values.Site
	// steps has one for each chart that changes, in the spec's order.
	steps []step
	// declined is the record's Declined once the plan is carried out.
	declined string
	// waiting says why the charts must not change now, or is empty.
	waiting string
}

type step struct {
	// release's Revision is the one to go back to.
	release
	chart releaseinfo.Chart
	// rollBackTo is a revision that had this very chart and these very values, or 0.
	rollBackTo int
	// newChart says that the archive is neither the running one nor the one before.
	newChart bool
}

func (p plan) changes() (changes []release) {
	for _, s := range p.steps {
		changes = append(changes, s.release)
	}
	return changes
}

// plan changes nothing.
func (c *cluster) plan(ctx context.Context, request Request, r *record) (p plan, err error) {
	if p.site, err = values.Read(ctx, c.m, c.store); err != nil {
		return p, err
	}
	c.hide = hiderOf(p.site.Set, request.Values)
	p.site.Set = p.site.Set.With(request.Values)
	p.to = versionOf(request.Slot.Release, p.site.Set)
	if request.InUse != nil {
		p.declined = versionOf(request.InUse, nil).ID
	} else if r.Running.hasID(p.to.ID) {
		p.declined = r.Declined
	}
	if p.declined == p.to.ID {
		p.declined = ""
	}
	if r.Declined != "" && r.Declined == p.to.ID && request.Caller != Rollout {
		p.waiting = fmt.Sprintf("the charts were taken back to %s, and take no new values; to go forward, run `hyperkube node rollout`", r.Running.Name)
		return p, nil
	}
	for i, want := range p.to.Releases {
		h, err := c.history(ctx, want)
		if err != nil {
			return p, err
		}
		if last := h.last(); last.isPending() && request.Caller == Monitor && c.m.Clock.Now().Sub(last.created).Abs() < operatorsTurn {
			p.waiting = "Helm is at work on " + want.Name
		}
		due := r.Running.find(want) != want || h.installed() == 0 || h.last().isPending()
		if !due && request.Caller >= Operator {
			all, err := c.workloadsOf(ctx, want)
			if err != nil {
				return p, err
			}
			due = slices.ContainsFunc(all, func(w workload) bool { return w.unready == missing })
		}
		if due {
			p.steps = append(p.steps, newStep(r, p.to, want, request.Slot.Release.Charts[i], h))
		}
	}
	if p.waiting == "" && request.Caller != Rollout && (len(p.steps) > 0 || !r.Running.hasID(p.to.ID)) {
		p.waiting, err = c.reasonToWait(ctx, request.Slot.Release, !r.Running.hasID(p.to.ID))
	}
	return p, err
}

func newStep(r *record, to version, want release, chart releaseinfo.Chart, h history) step {
	running := r.Running.find(want)
	s := step{release: want, chart: chart, newChart: running.Chart != want.Chart}
	if s.Revision = h.installed(); s.Revision > 0 && h.has(running.Revision) {
		if s.Revision = running.Revision; s.release == running {
			s.rollBackTo = running.Revision
		}
	}
	if old := r.Previous.find(want); r.Previous.hasID(to.ID) {
		if s.newChart = false; old.Values == want.Values && s.Revision > 0 && h.has(old.Revision) {
			s.rollBackTo = old.Revision
		}
	}
	return s
}

func (c *cluster) reasonToWait(ctx context.Context, to *releaseinfo.Release, newVersion bool) (string, error) {
	if held, err := c.held(ctx); err != nil || held {
		return "a rollout is under way, and applies the charts last", err
	}
	if !newVersion {
		return "", nil
	}
	behind, err := c.nodesWithout(ctx, to)
	if len(behind) == 0 {
		return "", err
	}
	return fmt.Sprintf("the charts change once every node has %s; install it on %s, or use `hyperkube node rollout`",
		to.Name(), strings.Join(behind, ", ")), err
}

// Held reports whether a rollout is under way, or was cut short. Only it changes the charts then.
func Held(ctx context.Context, m *machine.Machine) (held bool) {
	_ = withCluster(m, func(c *cluster) error {
		return machine.Briefly(ctx, func(ctx context.Context) (err error) { held, err = c.held(ctx); return err })
	})
	return held
}

func (c *cluster) held(ctx context.Context) (bool, error) {
	lease, err := c.api.Leases(metav1.NamespaceSystem).Find(ctx, RolloutLease)
	return lease != nil, err
}

func (c *cluster) workloadsOf(ctx context.Context, releases ...release) ([]workload, error) {
	refs, err := c.refsOf(ctx, releases...)
	if err != nil {
		return nil, err
	}
	return c.workloads(ctx, refs)
}

// isWell reports whether a release's workloads are all ready now.
func (c *cluster) isWell(ctx context.Context, releases ...release) bool {
	all, err := c.workloadsOf(ctx, releases...)
	return err == nil && len(all) > 0 && !slices.ContainsFunc(all, func(w workload) bool { return w.unready != "" })
}

// mayTryAgain reports whether a version that has failed is to be applied again without being asked for.
// A first install stays in place when it fails, and a slow machine may get there after all.
func (c *cluster) mayTryAgain(ctx context.Context, r *record, to version) bool {
	return r.Running == nil && r.failures(to) < firstInstallTries && c.isWell(ctx, to.Releases...)
}
