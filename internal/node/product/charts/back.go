package charts

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/node/product/values"
)

// recover takes back an attempt whose run has died, and returns the record once it has none.
// With wait, it waits for another control plane's attempt, or for the signs that its run has died.
func (c *cluster) recover(ctx context.Context, timeout time.Duration, wait bool) (*record, error) {
	for {
		r, err := c.awaitTurn(ctx, wait)
		if err != nil || r.Attempt == nil {
			return r, err
		}
		c.m.Notef("applying %s was interrupted", r.Attempt.To.Name)
		if site, err := values.Read(ctx, c.m, c.store); err == nil {
			c.hide = hiderOf(site.Set)
		}
		if err := c.holding(ctx, r, func(ctx context.Context) error {
			outcome, err := c.goBack(ctx, r, timeout)
			if r.Running != nil {
				c.m.Notef("%s", outcome)
			}
			return err
		}); err != nil {
			return nil, err
		}
	}
}

// goBack takes back the attempt that this run holds, and ends it. It returns a sentence that says how the product stands.
// After an error the attempt remains, and is taken back again later.
func (c *cluster) goBack(ctx context.Context, r *record, timeout time.Duration) (outcome string, err error) {
	const unfinished = "Going back is not finished; the monitor goes on with it"
	if r.Running != nil {
		c.m.Notef("going back to %s", r.Running.Name)
	}
	var problems []error
	var stuck []release
	for _, change := range slices.Backward(r.Attempt.Changes) {
		// The attempt's own revision stays, since it may be a rollback too.
		h, err := c.endPending(ctx, change, change.Revision+1)
		if err != nil {
			return unfinished, err
		}
		if r.Running == nil {
			continue
		}
		helm, err := anyHelm(c.m, c.hide)
		if err != nil {
			return unfinished, err
		}
		if err := c.revert(ctx, helm, change, h, timeout); err != nil {
			problems, stuck = append(problems, fmt.Errorf("chart %s: %w", change.Name, err)), append(stuck, change)
		}
	}
	outcome = "There is no earlier version to go back to. Fix the cause, and run `hyperkube node configure`"
	if r.Running != nil {
		outcome = r.Running.Name + " is running again"
		if err := errors.Join(append(problems, c.await(ctx, verdict{limit: timeout}, r.Running.Releases...))...); err != nil {
			outcome = fmt.Sprintf("The charts went back to %s, but: %v", r.Running.Name, err)
		}
	}
	if ctx.Err() != nil {
		return unfinished, context.Cause(ctx)
	}
	return outcome, c.finish(ctx, func(r *record) { r.noteReverts(stuck) })
}

// revert returns one chart to its revision from before the attempt. It does nothing if that is done already.
func (c *cluster) revert(ctx context.Context, helm helm, change release, h history, timeout time.Duration) error {
	last, limit := h.last(), "--timeout="+timeout.String()
	if last.number <= change.Revision || last.status == uninstalled {
		return nil
	}
	read, err := c.content(ctx, change, last)
	if err != nil {
		return err
	}
	if change.Revision == 0 {
		return c.uninstall(ctx, helm, change, refsIn(read.Manifest, change.Namespace), limit)
	}
	if last.status == deployed && read.Info.Description == "Rollback to "+strconv.Itoa(change.Revision) {
		return nil
	}
	args := []string{strconv.Itoa(change.Revision), "--force-conflicts", limit}
	if err = helm.on(ctx, change, nil, "rollback", args...); err == nil || ctx.Err() != nil {
		return err
	}
	// Helm leaves the rollback pending if one of its hooks fails. The old version must serve again all the same.
	c.m.Notef("warning: chart %s: %v; trying again without its hooks", change.Name, err)
	if _, err := c.endPending(ctx, change, last.number); err != nil {
		return err
	}
	return helm.on(ctx, change, nil, "rollback", append(args, "--no-hooks")...)
}

// uninstall removes a chart that came with the failed version. Its claims stay, and so do its Secrets:
// one may hold the generated password to the data in a claim.
func (c *cluster) uninstall(ctx context.Context, helm helm, r release, objects []Ref, limit string) error {
	var kept []*corev1.Secret
	for _, ref := range objects {
		if ref.APIVersion == "v1" && ref.Kind == "Secret" {
			secret, err := c.api.Secrets(ref.Namespace).Find(ctx, ref.Name)
			if err != nil {
				return err
			} else if secret != nil {
				secret.UID, secret.ResourceVersion = "", ""
				kept = append(kept, secret)
			}
		}
	}
	err := helm.on(ctx, r, nil, "uninstall", "--keep-history", "--no-hooks", limit)
	for _, secret := range kept {
		if _, createErr := c.api.Secrets(secret.Namespace).Create(ctx, secret, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(createErr) {
			err = errors.Join(err, createErr)
		}
	}
	return err
}
