package cri

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"hyperpack/internal/node/machine"
)

// RemoveEveryPod removes all of the runtime's pods. The kubelet must be stopped.
func (r Runtime) RemoveEveryPod(ctx context.Context, m *machine.Machine) error {
	// On a slow machine one round may not get through them all, so only a round that removes none fails.
	const roundLimit = 2 * time.Minute
	var failure error
	for before := -1; ; {
		round, cancel := context.WithTimeout(ctx, roundLimit)
		pods, err := r.On(m).Pods(round)
		stuck := err != nil || failure != nil && len(pods) >= before
		if !stuck {
			before, failure = len(pods), r.On(m).RemovePods(round, pods)
		}
		cancel()
		if stuck {
			return fmt.Errorf("removing the pods: %w; start %s and try again", cmp.Or(err, failure), r.Unit())
		} else if failure == nil {
			return nil
		}
	}
}
