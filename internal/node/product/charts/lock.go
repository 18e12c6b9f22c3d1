package charts

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

const (
	// nodeLock is held while this node changes the charts. So an attempt of this node's is dead if the lock is free.
	nodeLock machine.Lock = state.RunDir + "/charts.lock"
	// A run beats at beatInterval, and stops once it has failed to for giveUpAfter. Another node takes over only
	// after takeOverAfter. Each goes by its own clock.
	beatInterval  = 10 * time.Second
	giveUpAfter   = 60 * time.Second
	takeOverAfter = 90 * time.Second
)

var (
	errLockLost = errors.New("this node lost touch with the cluster while it changed the charts; they are taken back once it answers")
	// errRaced says that another node has written the record first.
	errRaced = errors.New("another control plane is changing the charts")
)

// holding makes the record's attempt this run's, and keeps it so while work runs. work ends it through update.
func (c *cluster) holding(ctx context.Context, r *record, work func(context.Context) error) error {
	c.token = rand.Text()
	r.Attempt.Node, r.Attempt.Token = c.node.Name, c.token
	if err := c.writeUnlocked(ctx, r); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	var beating sync.WaitGroup
	defer beating.Wait()
	defer cancel(nil)
	beating.Go(func() { cancel(c.beat(ctx)) })
	return work(ctx)
}

// beat returns when the context ends or the lock is lost.
func (c *cluster) beat(ctx context.Context) error {
	ticker := time.NewTicker(beatInterval)
	defer ticker.Stop()
	for last := time.Now(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		err := machine.Briefly(ctx, func(ctx context.Context) error { return c.updateOnce(ctx, func(r *record) { r.Attempt.Beat++ }) })
		if err == nil {
			last = time.Now()
		} else if errors.Is(err, errLockLost) || time.Since(last) > giveUpAfter {
			return errLockLost
		}
	}
}

// update changes the record while this run holds its attempt.
func (c *cluster) update(ctx context.Context, change func(*record)) error {
	return c.retry(ctx, func(ctx context.Context) error { return c.updateOnce(ctx, change) })
}

// finish is the update that ends the attempt. The heartbeat's next turn finds it gone, which must not undo the result.
func (c *cluster) finish(ctx context.Context, change func(*record)) error {
	return c.update(context.WithoutCancel(ctx), func(r *record) {
		change(r)
		r.Attempt = nil
	})
}

func (c *cluster) updateOnce(ctx context.Context, change func(*record)) error {
	r, err := c.readRecord(ctx)
	if err != nil {
		return err
	}
	if r.Attempt == nil || r.Attempt.Token != c.token {
		return machine.Permanent(errLockLost)
	}
	change(r)
	return c.writeRecord(ctx, r)
}

// awaitTurn returns the record once it has no attempt, or one whose run has died. The caller holds nodeLock.
func (c *cluster) awaitTurn(ctx context.Context, wait bool) (r *record, err error) {
	var last string
	var since time.Time
	for {
		if err := c.retry(ctx, func(ctx context.Context) (err error) { r, err = c.readRecord(ctx); return err }); err != nil {
			return nil, err
		}
		if r.Attempt == nil || r.Attempt.Node == c.node.Name {
			return r, nil
		}
		if !wait {
			return nil, errRaced
		}
		if last == "" {
			c.m.Notef("%s is applying %s; waiting for it", r.Attempt.Node, r.Attempt.To.Name)
		}
		if sign := fmt.Sprint(r.Attempt.Token, r.Attempt.Beat); sign != last {
			last, since = sign, c.m.Clock.Now()
		} else if c.m.Clock.Now().Sub(since) > takeOverAfter {
			return r, nil
		}
		if err := c.m.Clock.Sleep(ctx, 2*time.Second); err != nil {
			return nil, err
		}
	}
}
