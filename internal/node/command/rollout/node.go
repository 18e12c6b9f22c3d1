package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/node/state"
)

const installUnit = "hyperkube-install"

// inspect prints the fields of inspected.
var inspect = script{"inspect", `sha256sum <"$1" | cut -c-64; stat --file-system --format='%a %S' "$2"
if [ -e "$3" ]; then sha256sum <"$3" | cut -c-64; else echo ` + none + `; fi`}

// inspected is what a node reports.
type inspected struct {
	// id is that of the installed payload, and keys the SHA-256 of state.TrustFile.Path, or none.
	id, keys string
	free     int64
}

const none = "none"

func (r *run) reach(node string) host {
	if node == r.own.Name {
		return local{r.m}
	}
	return &remote{m: r.m, node: node}
}

// installOn returns the job of a host's install.
func (r *run) installOn(h host) job {
	return job{m: r.m, host: h, unit: installUnit, interval: 2 * time.Second, silence: patience}
}

// resumeMarked finishes what a rollout that was cut short has left on the nodes.
func (r *run) resumeMarked(ctx context.Context) error {
	seen, err := r.observe(ctx)
	if err != nil {
		return err
	}
	for _, node := range seen.nodes {
		if node.Annotations[markKey] == "" || r.skips(node) {
			continue
		}
		r.m.Notef("an earlier rollout was interrupted at %s", node.Name)
		resume := func(h host) error { return r.patient(r.installOn(h)).resume(ctx, r.say(node.Name)) }
		if err := r.on(ctx, node.Name, resume); err != nil {
			return fmt.Errorf("stopped at %s: %w", node.Name, err)
		}
	}
	return nil
}

// patient gives a node the time to find that its new kubelet does not work, and to go back.
func (r *run) patient(j job) job {
	j.silence += 2 * r.Timeout
	return j
}

// on does work on a node, and leaves nothing behind unless an install may still be running there.
func (r *run) on(ctx context.Context, node string, work func(host) error) error {
	h := r.reach(node)
	err := work(h)
	ctx = context.WithoutCancel(ctx)
	defer h.leave(ctx)
	if errors.Is(err, errUnseen) {
		return err
	}
	if _, isRemote := h.(*remote); isRemote {
		// Its kubelet may have just restarted.
		if _, err := retry(ctx, r.m, patience, func(ctx context.Context) (string, error) {
			return h.run(ctx, nil, discard, bundle.ReceivedDir)
		}); err != nil {
			r.m.Notef("warning: %s may keep a bundle in %s until its next install or reset: %v", node, bundle.ReceivedDir, err)
		}
	}
	return errors.Join(err, r.unmark(ctx, node))
}

// upgrade takes one node to the release, if it does not run it yet.
func (r *run) upgrade(ctx context.Context, node corev1.Node) error {
	b, say := r.Bundles[node.Status.NodeInfo.Architecture], r.say(node.Name)
	// A node that is down is better named as such than waited for.
	if _, err := r.awaitHealth(ctx); err != nil {
		return err
	}
	return r.on(ctx, node.Name, func(h host) error {
		seen, err := r.inspect(ctx, h)
		if err == nil {
			err = r.sendKeys(ctx, h, seen)
		}
		if err != nil {
			return err
		}
		if seen.id == b.ID && r.shownOn(node) {
			r.begun = true
			say("already runs " + r.Tag)
			return nil
		}
		if err := r.backUp(ctx); err != nil {
			return err
		}
		if node.Name != r.own.Name {
			say(fmt.Sprintf("sending the bundle, %d MiB", b.Size>>20))
			if err := r.send(ctx, h, b, seen.free); err != nil {
				return fmt.Errorf("sending the bundle: %w", err)
			}
		}
		if err := r.prepareRestart(ctx, node); err != nil {
			return err
		}
		return r.install(ctx, r.installOn(h), b, say)
	})
}

func (r *run) inspect(ctx context.Context, h host) (seen inspected, err error) {
	output, err := retry(ctx, r.m, patience, func(ctx context.Context) (string, error) {
		return h.run(ctx, nil, inspect, "/"+installtree.DataDir+"/"+installtree.ContentsName, state.Dir, state.TrustFile.Path)
	})
	if err != nil {
		return seen, err
	}
	var blocks, size int64
	if _, err := fmt.Sscan(output, &seen.id, &blocks, &size, &seen.keys); err != nil {
		return seen, fmt.Errorf("hyperkube is not installed there; it answered %.200q", output)
	}
	seen.free = blocks * size
	return seen, nil
}

// prepareRestart makes a node ready to restart. Sending and draining take time, so the cluster is looked at after each.
func (r *run) prepareRestart(ctx context.Context, node corev1.Node) error {
	seen, err := r.awaitHealth(ctx)
	if err != nil {
		return err
	}
	drains := r.drains(seen, node)
	if drains {
		if err := r.prepareDrain(ctx, node.Name); err != nil {
			return err
		}
	}
	// Someone may have deleted the Lease meanwhile, and begun another rollout.
	if err := r.lock(ctx); err != nil {
		return err
	}
	if err := r.mark(ctx, node.Name, drains); err != nil || !drains {
		return err
	}
	if err := r.drain(ctx, node.Name); err != nil {
		return err
	}
	_, err = r.awaitHealth(ctx)
	return err
}

// prepareDrain waits for the pods of the nodes before, and notes those of this one.
func (r *run) prepareDrain(ctx context.Context, name string) error {
	if err := r.awaitWorkloads(ctx, name); err != nil {
		return err
	}
	seen, err := r.awaitHealth(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(seen.nodes, func(node corev1.Node) bool { return node.Name == name })
	if i < 0 {
		return errors.New("its Node has been deleted")
	}
	return r.recordWorkloads(ctx, seen.nodes[i])
}

// install runs the installer that the node has. An older release's, which a rollout may bring back, would not
// know what the node has come to depend on.
func (r *run) install(ctx context.Context, j job, b Bundle, say func(string)) error {
	if err := j.resume(ctx, say); err != nil {
		return err
	}
	installer, file := "/"+installtree.Binary, bundle.ReceivedDir+"/"+b.Name
	if _, isLocal := j.host.(local); isLocal {
		installer, file = r.Program, b.path()
	}
	err := j.start(ctx, installer, "node", "install", file, "--sha256="+b.SHA256, "--timeout="+r.Timeout.String())
	if err != nil {
		return fmt.Errorf("the install may have started, but %w: %w", errUnseen, err)
	}
	return r.patient(j).await(ctx, say)
}

// backUp comes before the first change. A rollout that resumes keeps the backup from before its first run.
func (r *run) backUp(ctx context.Context) error {
	if r.backedUp {
		return nil
	}
	r.backedUp = true
	const prefix = Dir + "/before-"
	file := prefix + r.Tag + ".backup"
	switch {
	case !r.own.RunsEtcd():
		r.m.Notef("warning: the cluster uses an outside etcd, so no backup is taken")
		return nil
	case r.begun && r.m.Exists(file):
		r.m.Notef("the backup from before this rollout is %s", file)
		return nil
	}
	r.m.Notef("backing the cluster up to %s", file)
	if _, err := r.m.RunComponent(ctx, nil, "hyperkube", "node", "backup", r.m.Path(file)); err != nil {
		return err
	}
	for _, older := range r.m.Glob(prefix + "*.backup") {
		if older != file {
			if err := r.m.Remove(older); err != nil {
				return err
			}
		}
	}
	return nil
}
