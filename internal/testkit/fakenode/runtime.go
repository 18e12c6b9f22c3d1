package fakenode

import (
	"context"
	"errors"
	"slices"
	"time"

	"hyperpack/internal/node/machine"
)

type pod struct {
	machine.Pod
	// name is the one in its manifest, whose text a change to replaces the pod.
	name, manifest string
	started        time.Time
}

type runtime struct{ *Node }

func (r runtime) answers() error {
	if !r.runtimeRuns() {
		return errors.New("unix:///run/containerd/containerd.sock: connection refused")
	}
	return nil
}

func (r runtime) Status(context.Context) (machine.RuntimeConfig, error) {
	defer r.enter()()
	return r.RuntimeConfig, r.answers()
}

func (r runtime) Version(context.Context) (string, error) {
	defer r.enter()()
	return r.RuntimeVersion, r.answers()
}

func (r runtime) ImageIDs(_ context.Context, names []string) (map[string]string, error) {
	defer r.enter()()
	ids := map[string]string{}
	for _, name := range names {
		ids[name] = r.Images[fullName(name)]
	}
	return ids, r.answers()
}

func (r runtime) Pods(context.Context) (pods []machine.Pod, err error) {
	defer r.enter()()
	for _, p := range r.pods {
		pods = append(pods, p.Pod)
	}
	return pods, r.answers()
}

func (r runtime) RemovePods(_ context.Context, pods []machine.Pod) error {
	defer r.enter()()
	for _, gone := range pods {
		if err := errors.Join(r.answers(), r.Change("remove pod", gone.Name)); err != nil {
			return err
		}
		r.pods = slices.DeleteFunc(r.pods, func(p *pod) bool { return p.ID == gone.ID })
	}
	return nil
}
