package charts

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"hyperpack/internal/model/manifest"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/product/values"
)

const crdKind = "CustomResourceDefinition"

var crdResource = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

// apply is one try of Apply, from a record that has no attempt.
func (c *cluster) apply(ctx context.Context, request Request, atStart, r *record) error {
	var p plan
	if err := c.retry(ctx, func(ctx context.Context) (err error) {
		if err = values.Save(ctx, c.m, c.store); err == nil {
			p, err = c.plan(ctx, request, r)
		}
		return err
	}); err != nil {
		return err
	}
	for _, chart := range request.Slot.Release.Charts {
		if _, given := request.Values[chart.Name]; !given && p.site.Problems[chart.Name] != nil && request.Caller >= Operator {
			return p.site.Problems[chart.Name]
		}
	}
	var err error
	switch failures := r.failures(p.to); {
	case p.waiting != "":
		if request.Caller != Monitor {
			c.m.Notef("%s", p.waiting)
		}
		return c.saveValues(ctx, request.Values)
	case len(p.steps) == 0:
		if err = c.saveValues(ctx, request.Values); err == nil {
			err = c.confirm(ctx, r, p)
		}
		if err == nil && request.RestoreData != nil {
			err = request.RestoreData(ctx)
		}
	case failures > atStart.failures(p.to) && request.Caller >= Installer:
		return errors.New(r.Failure.Reason)
	case failures > 0 && request.Caller < Installer && !c.mayTryAgain(ctx, r, p.to):
		if request.Caller == Boot {
			c.m.Notef("warning: %s has failed before, and is not tried again; see `hyperkube node status`", p.to.Name)
		}
		return nil
	default:
		err = c.attempt(ctx, request, r, p)
	}
	if err == nil && request.Caller >= Operator && len(p.steps) < len(p.to.Releases) {
		if err := c.await(ctx, verdict{steady: steadyTime, limit: request.Timeout, unchanged: true}, unchanged(p)...); err != nil {
			return fmt.Errorf("%s does not work: %w", p.to.Name, err)
		}
	}
	return err
}

func unchanged(p plan) []release {
	return slices.DeleteFunc(slices.Clone(p.to.Releases), func(r release) bool { return slices.ContainsFunc(p.changes(), r.is) })
}

func (c *cluster) saveValues(ctx context.Context, given values.Set) error {
	if len(given) == 0 {
		return nil
	}
	if err := given.Write(c.m); err != nil {
		return err
	}
	return c.retry(ctx, func(ctx context.Context) error { return values.Save(ctx, c.m, c.store, given.Charts()...) })
}

// confirm records a version that needs no change to any chart. It also forgets a failure that an edit has undone.
func (c *cluster) confirm(ctx context.Context, r *record, p plan) error {
	if r.Running.hasID(p.to.ID) && r.Declined == p.declined && (r.Failure == nil || r.Failure.Version.ID != p.to.ID) {
		return nil
	}
	r.commit(p)
	return c.writeUnlocked(ctx, r)
}

// writeUnlocked writes a record while this run holds no attempt, so another node may have written first.
func (c *cluster) writeUnlocked(ctx context.Context, r *record) error {
	if err := c.writeRecord(ctx, r); !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
		return err
	}
	return errRaced
}

// attempt checks the plan, carries it out, and takes it back if it fails.
func (c *cluster) attempt(ctx context.Context, request Request, r *record, p plan) error {
	h := helm{c.m, request.Slot, c.hide}
	fail := func(r *record, reason error) { r.Failure = &failure{p.to, reason.Error(), r.failures(p.to) + 1} }
	crds, err := h.render(ctx, p.site.Set, func(chart releaseinfo.Chart) bool {
		return slices.ContainsFunc(p.steps, func(s step) bool { return s.Name == chart.Name && s.rollBackTo == 0 })
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		fail(r, err)
		// A bad edit of the values is no reason to undo a fix to the node, or to fail a boot.
		if r.Running.hasID(p.to.ID) && len(request.Values) == 0 && request.Caller < Operator {
			c.m.Notef("warning: %v", err)
			err = nil
		}
		return errors.Join(err, c.writeUnlocked(ctx, r))
	}
	if r.Running == nil {
		// There are no older values to keep, and a first install stays in place if it fails.
		if err := c.saveValues(ctx, request.Values); err != nil {
			return err
		}
	}
	// A chart that was broken before must not keep a fix to another from passing.
	judged := slices.Concat(p.changes(), slices.DeleteFunc(unchanged(p), func(r release) bool { return !c.isWell(ctx, r) }))
	r.Attempt = &attempt{To: p.to, Changes: p.changes()}
	return c.holding(ctx, r, func(ctx context.Context) error {
		err := c.forward(ctx, h, p, crds, request)
		if err == nil {
			c.m.Notef("waiting for %s to be ready and stay so", p.to.Name)
			err = c.await(ctx, verdict{steady: steadyTime, limit: request.Timeout}, judged...)
		}
		if err == nil {
			// They are stored before the attempt ends, or another control plane could apply the old ones again.
			if err := c.saveValues(ctx, request.Values); err != nil {
				return err
			}
			return c.succeed(ctx, p)
		} else if ctx.Err() != nil {
			return fmt.Errorf("applying %s was interrupted, and the monitor takes it back: %w", p.to.Name, context.Cause(ctx))
		}
		err = fmt.Errorf("%s failed: %w", p.to.Name, err)
		// The failure is recorded first, so that a power cut on the way back does not lead to another try.
		if recordErr := c.update(ctx, func(r *record) { fail(r, err) }); recordErr != nil {
			return errors.Join(err, recordErr)
		}
		outcome, backErr := c.goBack(ctx, r, request.Timeout)
		return errors.Join(err, errors.New(outcome), backErr)
	})
}

func (c *cluster) succeed(ctx context.Context, p plan) error {
	var left []release
	if err := c.finish(ctx, func(r *record) {
		r.commit(p)
		left = r.Left
	}); err != nil {
		return err
	}
	for _, warning := range c.leftBehind(context.WithoutCancel(ctx), left) {
		c.m.Notef("warning: %s", warning)
	}
	c.m.Notef("%s is running", p.to.Name)
	return nil
}

// forward applies each chart once the one before it is ready, since it may need that one's webhooks or database.
func (c *cluster) forward(ctx context.Context, h helm, p plan, crds map[string][]manifest.Object, request Request) error {
	flags := []string{"--timeout=" + request.Timeout.String()}
	if request.RestoreData != nil {
		flags = append(flags, "--no-hooks")
	}
	for i, s := range p.steps {
		err := c.applyStep(ctx, h, s, p.site.Set[s.Name], crds[s.Name], flags)
		if err != nil {
			return fmt.Errorf("chart %s: %w", s.Name, err)
		}
		if i < len(p.steps)-1 && request.RestoreData == nil {
			if err := c.await(ctx, verdict{limit: request.Timeout}, s.release); err != nil {
				return err
			}
		}
	}
	if request.RestoreData != nil {
		return request.RestoreData(ctx)
	}
	return nil
}

func (c *cluster) applyStep(ctx context.Context, h helm, s step, site values.Values, crds []manifest.Object, flags []string) error {
	if _, err := c.endPending(ctx, s.release, 0); err != nil {
		return err
	}
	if s.rollBackTo > 0 {
		c.m.Notef("taking the chart %s back to %s", s.Name, s.chart.Version)
		return h.on(ctx, s.release, nil, "rollback", append([]string{strconv.Itoa(s.rollBackTo), "--force-conflicts"}, flags...)...)
	}
	c.m.Notef("applying the chart %s %s", s.Name, s.chart.Version)
	if err := c.applyCRDs(ctx, crds, s.newChart); err != nil {
		return fmt.Errorf("its CRDs:%s", quote(c.hide(err.Error())))
	}
	if s.Revision == 0 {
		// An upgrade would take a failed install too, but would not run the hooks of an install.
		return h.apply(ctx, "install", s.release, s.chart, site, append([]string{"--replace", "--create-namespace"}, flags...)...)
	}
	return h.apply(ctx, "upgrade", s.release, s.chart, site, append([]string{"--reset-values"}, flags...)...)
}

// applyCRDs does for a chart's folder crds/ what Helm does only at an install. Unless the chart is new, it only makes
// those that are missing: an older CRD would drop the fields that the newer one has stored.
func (c *cluster) applyCRDs(ctx context.Context, objects []manifest.Object, newChart bool) error {
	var all, definitions bytes.Buffer
	for _, o := range objects {
		if o.Kind == crdKind {
			if _, err := c.api.Metadata().Resource(crdResource).Get(ctx, o.Name, metav1.GetOptions{}); err == nil && !newChart {
				continue
			} else if kube.IgnoreNotFound(err) != nil {
				return err
			}
			fmt.Fprintf(&definitions, "%s\n", o.JSON)
		}
		fmt.Fprintf(&all, "%s\n", o.JSON)
	}
	kubectl := func(manifests bytes.Buffer, args ...string) (err error) {
		if manifests.Len() > 0 {
			_, err = kube.KubectlOn(ctx, c.m, pki.AdminKubeconfig(c.m), manifests.Bytes(), args...)
		}
		return err
	}
	if err := kubectl(all, kube.ServerSide("apply", "helm")...); err != nil {
		return err
	}
	return c.retry(ctx, func(context.Context) error {
		return kubectl(definitions, "wait", "--for=condition=Established", "--timeout=30s")
	})
}
