package rollout

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/machine"
)

const (
	installUnit = "hyperkube-install"
	// spareRoom is what a bundle must leave free, since etcd may be on the same disk.
	spareRoom = 256 << 20
)

var (
	// inspect prints the ID of the installed payload, and the free blocks and their size.
	inspect = script{"inspect", `sha256sum <"$1" | cut -c-64; stat --file-system --format='%a %S' "$2"`}
	// receive keeps a bundle only if all of it has come.
	receive = script{"receive", `file=$1 size=$2 digest=$3
mkdir -p -m 0700 "${file%/*}"; rm -f "$file"
head -c "$size" >"$file" && [ "$(sha256sum <"$file" | cut -c-64)" = "$digest" ] ||
	{ rm -f "$file"; echo "the bundle did not arrive whole" >&2; exit 1; }`}
	discard = script{"discard", `rm -f "$1"`}
)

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

// settleMarked finishes what a rollout that was cut short has left on the nodes.
func (r *run) settleMarked(ctx context.Context) error {
	seen, err := r.observe(ctx)
	if err != nil {
		return err
	}
	for _, node := range seen.nodes {
		if node.Annotations[markKey] == "" || r.skips(node) {
			continue
		}
		r.m.Notef("an earlier rollout was cut short at %s", node.Name)
		settle := func(h host) error { return r.patient(r.installOn(h)).settle(ctx, r.say(node.Name)) }
		if err := r.on(ctx, node.Name, settle); err != nil {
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
		// If this fails, the next bundle takes its place.
		_ = machine.Briefly(ctx, func(ctx context.Context) error {
			_, err := h.run(ctx, nil, discard, received)
			return err
		})
	}
	return errors.Join(err, r.unmark(ctx, node))
}

// upgrade takes one node to the release, if it does not run it yet.
func (r *run) upgrade(ctx context.Context, node corev1.Node) error {
	bundle, say := r.Bundles[node.Status.NodeInfo.Architecture], r.say(node.Name)
	// A node that is down is better named as such than waited for.
	if _, err := r.awaitHealth(ctx); err != nil {
		return err
	}
	return r.on(ctx, node.Name, func(h host) error {
		id, free, err := r.inspect(ctx, h)
		if err != nil {
			return err
		}
		if id == bundle.ID && r.shownOn(node) {
			r.begun = true
			say("already runs " + r.Tag)
			return nil
		}
		if err := r.backUp(ctx); err != nil {
			return err
		}
		if node.Name != r.own.Name {
			say(fmt.Sprintf("sending the bundle, %d MiB", bundle.Size>>20))
			if err := r.send(ctx, h, bundle, free); err != nil {
				return fmt.Errorf("sending the bundle: %w", err)
			}
		}
		if err := r.vacate(ctx, node); err != nil {
			return err
		}
		return r.install(ctx, r.installOn(h), bundle, say)
	})
}

func (r *run) inspect(ctx context.Context, h host) (id string, free int64, err error) {
	output, err := insist(ctx, r.m, patience, func(ctx context.Context) (string, error) {
		return h.run(ctx, nil, inspect, "/"+installtree.DataDir+"/"+installtree.ContentsName, machine.StateDir)
	})
	if err != nil {
		return "", 0, err
	}
	var blocks, size int64
	if _, err := fmt.Sscan(output, &id, &blocks, &size); err != nil {
		return "", 0, fmt.Errorf("hyperkube is not installed there; it answered %.200q", output)
	}
	return id, blocks * size, nil
}

func (r *run) send(ctx context.Context, h host, bundle Bundle, free int64) (err error) {
	if err := checkRoom(free, bundle.Size); err != nil {
		return err
	}
	// That is 1 Mbit/s.
	const tries, slowest = 3, 128 << 10
	for range tries {
		var file *os.File
		if file, err = os.Open(r.m.Path(bundle.path())); err != nil {
			return err
		}
		limited, cancel := context.WithTimeout(ctx, patience+time.Duration(bundle.Size/slowest)*time.Second)
		_, err = h.run(limited, file, receive, received, fmt.Sprint(bundle.Size), bundle.SHA256)
		cancel()
		if file.Close(); err == nil || r.m.Clock.Sleep(ctx, time.Second) != nil {
			break
		}
	}
	return err
}

func checkRoom(free, size int64) error {
	if free < size+spareRoom {
		return fmt.Errorf("the disk of %s has %d MiB free, and needs %d for the bundle and to spare; free some space there",
			machine.StateDir, free>>20, (size+spareRoom)>>20)
	}
	return nil
}

// vacate makes a node ready to restart. Sending and draining take time, so the cluster is looked at after each.
func (r *run) vacate(ctx context.Context, node corev1.Node) error {
	seen, err := r.awaitHealth(ctx)
	if err != nil {
		return err
	}
	drains := r.drains(seen, node)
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

// install runs the installer that the node has. An older release's, which a rollout may bring back, would not
// know what the node has come to depend on.
func (r *run) install(ctx context.Context, j job, bundle Bundle, say func(string)) error {
	if err := j.settle(ctx, say); err != nil {
		return err
	}
	installer, file := "/"+installtree.Binary, received
	if _, isLocal := j.host.(local); isLocal {
		installer, file = r.Program, bundle.path()
	}
	err := j.start(ctx, installer, "node", "install", file, "--sha256="+bundle.SHA256, "--timeout="+r.Timeout.String())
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
		r.m.Notef("warning: the cluster's etcd is not hyperkube's, so no backup is taken")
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
