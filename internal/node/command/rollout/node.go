package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/remote"
	"hyperpack/internal/node/state"
)

const installUnit = "hyperkube-install"

func (r *run) reach(node string) host {
	if r.hosts[node] == nil {
		if r.hosts[node] = (other{&remote.Pod{Machine: r.m, Node: node, Purpose: "rollout", Lifetime: time.Hour}}); node == r.own.Name {
			r.hosts[node] = local{r.m}
		}
	}
	return r.hosts[node]
}

// script runs a short script on a node, whose kubelet may have just restarted.
func (r *run) script(ctx context.Context, h host, s script, args ...string) (string, error) {
	return retry(ctx, r.m, patience, func(ctx context.Context) (string, error) { return h.run(ctx, nil, s, args...) })
}

// installOn returns the job of a host's install.
func (r *run) installOn(h host) job {
	return job{m: r.m, host: h, unit: installUnit, interval: time.Second, silence: patience}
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

// on does work on a node, and then removes its mark, unless an install may still be running there.
func (r *run) on(ctx context.Context, node string, work func(host) error) error {
	err := work(r.reach(node))
	ctx = context.WithoutCancel(ctx)
	if r.unseen[node] = errors.Is(err, errUnseen); !r.unseen[node] {
		err = errors.Join(err, r.unmark(ctx, node))
	}
	// A product's rollout may have to come back.
	if !r.Charts {
		r.release(ctx, node, true)
	}
	return err
}

// release gives a node the keys of the release that it runs. It removes the bundle, with ended the copy of the
// previous release, and then the pod.
func (r *run) release(ctx context.Context, node string, ended bool) {
	h, paths := r.reach(node), []string{bundle.ReceivedDir}
	if ended {
		paths = append(paths, installed.OlderDir)
	}
	if !r.unseen[node] {
		r.restoreKeys(ctx, node, ended)
		if _, err := r.script(ctx, h, discard, paths...); err != nil {
			r.m.Notef("warning: %s may keep %s, which you can remove: %v", node, strings.Join(paths, " and "), err)
		}
	}
	h.leave(ctx)
	delete(r.hosts, node)
	delete(r.sent, node)
}

// upgrade takes one node to the release, if it does not run it yet.
func (r *run) upgrade(ctx context.Context, node corev1.Node) error {
	// A node that is down is better named as such than waited for.
	if _, err := r.awaitHealth(ctx); err != nil {
		return err
	}
	return r.on(ctx, node.Name, func(h host) error {
		seen, err := r.inspect(ctx, h)
		if err == nil && seen.onTrial && r.Resumed {
			seen, err = r.awaitInstall(ctx, node.Name)
		}
		if err == nil && !r.Back {
			err = r.sendKeys(ctx, h, seen)
		}
		if err != nil {
			return err
		}
		if r.isTarget(seen.current) && (r.Back || r.shownOn(node) && !seen.onTrial) {
			r.begun = true
			r.say(node.Name)("already runs " + r.Name)
		} else if err := r.change(ctx, node, seen); err != nil {
			return err
		}
		return r.sendNextKeys(ctx, h)
	})
}

func (r *run) change(ctx context.Context, node corev1.Node, seen inspected) error {
	if err := r.beforeFirstChange(ctx); err != nil {
		return err
	}
	command := r.rollbackCommand(node.Name)
	if !r.Back {
		command = r.installCommand(node.Name, r.Bundles[node.Status.NodeInfo.Architecture])
		if err := r.sendBundle(ctx, node.Name, seen); err != nil {
			return err
		}
	}
	var gates []gate
	if !r.keepsServers(seen) {
		gates = r.openGates(ctx, node.Name, seen)
	}
	if err := r.prepareRestart(ctx, node); err != nil {
		return err
	}
	// On a node that has switched already, the previous release is no longer the one to keep.
	if r.Charts && (!r.isTarget(seen.current) || seen.onTrial) {
		if _, err := r.script(ctx, r.reach(node.Name), keepPrevious, installed.PreviousDir, installed.OlderDir); err != nil {
			return err
		}
	}
	if err := r.runJob(ctx, node.Name, command); err != nil {
		return err
	}
	if err := r.unmark(ctx, node.Name); err != nil {
		return err
	}
	return r.passGates(ctx, gates)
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

// installer returns the one that a node has. An older release's, which a rollout may bring back, would not
// know what the node has come to depend on.
func (r *run) installer(node string) string {
	if node == r.own.Name {
		return r.Program
	}
	return "/" + installtree.Binary
}

func (r *run) installCommand(node string, b state.RolloutBundle) []string {
	file := bundle.ReceivedDir + "/" + b.Name
	if node == r.own.Name {
		file = b.Path()
	}
	return []string{r.installer(node), "node", "install", file, "--sha256=" + b.SHA256, "--timeout=" + r.Timeout.String()}
}

func (r *run) rollbackCommand(node string) []string {
	return []string{r.installer(node), "node", "rollback", "--timeout=" + r.Timeout.String()}
}

// runJob runs an install or a rollback on a node, and shows what it prints.
func (r *run) runJob(ctx context.Context, node string, command []string) error {
	j, say := r.installOn(r.reach(node)), r.say(node)
	if err := j.resume(ctx, say); err != nil {
		return err
	}
	if err := j.start(ctx, command...); err != nil {
		return fmt.Errorf("the install may have started, but %w: %w", errUnseen, err)
	}
	return r.patient(j).await(ctx, say)
}

// beforeFirstChange checks the product's values and takes the backup, once. It gives up the Lease meanwhile:
// a cluster that was restored with it would never apply its charts.
func (r *run) beforeFirstChange(ctx context.Context) error {
	if r.Stage != "" {
		return nil
	}
	r.unlock(ctx)
	if r.Charts {
		if err := r.checkProduct(ctx); err != nil {
			return fmt.Errorf("no node was changed: %w", err)
		}
	}
	if err := r.backUp(ctx); err != nil {
		return err
	}
	if err := r.lock(ctx); err != nil {
		return err
	}
	return r.enter(state.RolloutNodes)
}
