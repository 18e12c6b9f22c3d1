package charts

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/node/machine"
)

const (
	// steadyTime is how long the workloads must stay ready. After a pod has been ready and then crashed, it is longSteadyTime.
	steadyTime     = 20 * time.Second
	longSteadyTime = time.Minute
	// crashLoopRestarts take the kubelet about 30 s, with its pauses.
	crashLoopRestarts = 3
	// pullLimit is how long an image may be missing. The monitor may be loading it.
	pullLimit    = time.Minute
	lookInterval = time.Second
	// mostLimits ends a wait that keeps making progress and never gets there.
	mostLimits = 8
)

// verdict judges workloads from one look to the next.
type verdict struct {
	// steady is how long they must stay ready, and limit how long they may go without progress.
	steady, limit time.Duration
	// unchanged says that nothing was applied, so the time that their containers have run already counts.
	unchanged bool

	start, progressed, readySince time.Time
	mostReady                     int
	// The maps go by pod and container. first holds the restarts at the first look, and excused those at the
	// last look at which another workload was still starting: an application may exit until its database answers.
	first, excused, last map[string]int32
	wasReady             map[string]bool
	pullingSince         map[string]time.Time
}

// look returns whether the workloads have passed, or the one that has failed.
func (v *verdict) look(now time.Time, all []workload) (passed bool, culprit *workload) {
	firstLook := v.start.IsZero()
	if firstLook {
		v.start, v.progressed = now, now
		v.first, v.excused, v.last = map[string]int32{}, map[string]int32{}, map[string]int32{}
		v.wasReady, v.pullingSince = map[string]bool{}, map[string]time.Time{}
	}
	var ready int
	var waitingFor, crashing *workload
	var starting bool
	for i := range all {
		w := &all[i]
		crashed, looping, cannotPull := v.containers(now, w)
		if w.hopeless || cannotPull {
			return false, w
		}
		if looping {
			crashing = w
		}
		if ready += w.readyPods(); w.unready != "" && (waitingFor == nil || crashed) {
			waitingFor = w
		}
		starting = starting || w.unready != "" && !crashed
	}
	if starting {
		maps.Copy(v.excused, v.last)
	} else if crashing != nil {
		return false, crashing
	}
	if ready > v.mostReady {
		v.mostReady, v.progressed = ready, now
	}
	if waitingFor != nil {
		if v.readySince = (time.Time{}); now.Sub(v.progressed) >= v.limit || now.Sub(v.start) >= mostLimits*v.limit {
			return false, waitingFor
		}
		return false, nil
	}
	if v.readySince.IsZero() {
		if v.readySince = now; firstLook && v.unchanged {
			v.readySince = lastStart(now, all)
		}
	}
	return len(all) == 0 || now.Sub(v.readySince) >= v.steady, nil
}

// containers notes a workload's restarts. It reports whether a container has ever crashed, is in a crash loop, or has no image.
func (v *verdict) containers(now time.Time, w *workload) (crashed, looping, cannotPull bool) {
	for _, pod := range w.pods {
		for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			key, count := string(pod.UID)+"/"+status.Name, status.RestartCount
			if _, seen := v.first[key]; !seen {
				v.first[key] = count
			} else if count > v.last[key] {
				if v.readySince = (time.Time{}); v.wasReady[key] && v.steady > 0 {
					v.steady = longSteadyTime
				}
			}
			v.last[key], v.wasReady[key] = count, v.wasReady[key] || status.Ready
			restarts, down := count-v.first[key], hasCrashed(status)
			crashed = crashed || down || restarts > 0
			// One that is restarted before any look finds it down must still not keep the wait going for ever.
			looping = looping || count > v.excused[key] && (down && restarts >= crashLoopRestarts || restarts > 2*crashLoopRestarts)
			if waiting := status.State.Waiting; waiting == nil || !slices.Contains(pullFailures, waiting.Reason) {
				delete(v.pullingSince, key)
			} else if since, seen := v.pullingSince[key]; !seen {
				v.pullingSince[key] = now
			} else if now.Sub(since) >= pullLimit {
				cannotPull = true
			}
		}
	}
	return crashed, looping, cannotPull
}

var pullFailures = []string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}

// hasCrashed is false for an init container that has done its work.
func hasCrashed(status corev1.ContainerStatus) bool {
	return !status.Ready && (status.State.Terminated != nil || status.State.Waiting != nil && status.LastTerminationState.Terminated != nil)
}

// lastStart returns when the youngest container started, but no time after now.
func lastStart(now time.Time, all []workload) (last time.Time) {
	for _, w := range all {
		for _, pod := range w.pods {
			for _, status := range pod.Status.ContainerStatuses {
				if running := status.State.Running; running != nil && running.StartedAt.After(last) {
					last = running.StartedAt.Time
				}
			}
		}
	}
	if last.After(now) {
		return now
	}
	return last
}

// await returns once the workloads of these releases have passed the verdict.
func (c *cluster) await(ctx context.Context, v verdict, releases ...release) error {
	var refs []Ref
	if err := c.retry(ctx, func(ctx context.Context) (err error) { refs, err = c.refsOf(ctx, releases...); return err }); err != nil {
		return err
	}
	for {
		var all []workload
		if err := c.retry(ctx, func(ctx context.Context) (err error) { all, err = c.workloads(ctx, refs); return err }); err != nil {
			return err
		}
		passed, culprit := v.look(c.m.Clock.Now(), all)
		if passed {
			return nil
		} else if culprit != nil {
			return errors.New(c.explain(ctx, *culprit))
		}
		for _, w := range all {
			c.unstick(ctx, w)
		}
		// A long wait must not take the processor from the work.
		if err := c.m.Clock.Sleep(ctx, min(max(lookInterval, c.m.Clock.Now().Sub(v.start)/30), 5*lookInterval)); err != nil {
			return err
		}
	}
}

// unstick deletes a StatefulSet's broken pods of another revision. Its controller would wait for them for ever.
func (c *cluster) unstick(ctx context.Context, w workload) {
	for _, pod := range w.stuck {
		// A failure is tried again at the next look.
		if machine.Briefly(ctx, func(ctx context.Context) error { return c.api.RemoveObject(ctx, &pod) }) == nil {
			c.m.Notef("%s", c.hide(fmt.Sprintf("replacing the pod %s, which keeps %s from its present revision", pod.Name, w.Ref)))
		}
	}
}
