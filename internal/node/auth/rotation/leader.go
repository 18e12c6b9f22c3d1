package rotation

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

const (
	// betweenLooks is the pause while a rotation is under way, and idleLimit the length of a watch while none is.
	betweenLooks, idleLimit = 3 * time.Second, 10 * time.Minute
	// requestLimit is for one look's requests, and for each of a long task.
	requestLimit = time.Minute
)

// ControlPlane moves rotations on, while it is the first by name.
type ControlPlane struct {
	Name string
	// Members returns the names of etcd's members, or none if this is the only one. It fails if one is down.
	Members func(context.Context, *machine.Machine) ([]string, error)
	// StoredSecret returns a Secret as etcd holds it.
	StoredSecret func(ctx context.Context, m *machine.Machine, namespace, name string) ([]byte, error)
	// AtEnd is called when a rotation has finished.
	AtEnd func(context.Context, *machine.Machine) error
}

// Keep works until the context ends.
func (own ControlPlane) Keep(ctx context.Context, m *machine.Machine) {
	m.Repeat(ctx, "looking after rotations", betweenLooks, 2*betweenLooks, func() error {
		return kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) error {
			configMaps, ours := admin.ConfigMaps(metav1.NamespaceSystem), metav1.ListOptions{FieldSelector: "metadata.name=" + objectName}
			var r *Rotation
			if err := machine.Briefly(ctx, func(ctx context.Context) error {
				found, version, err := configMaps.Snapshot(ctx, ours)
				if ours.ResourceVersion = version; len(found) > 0 {
					r, err = decode(&found[0])
				}
				return err
			}); err != nil {
				return err
			}
			if !r.UnderWay() {
				return configMaps.AwaitChange(ctx, ours, idleLimit)
			}
			return own.Step(ctx, m, admin, r)
		})
	})
}

// Step gives the turns that are due, or ends the stage.
func (own ControlPlane) Step(ctx context.Context, m *machine.Machine, admin *kube.Client, r *Rotation) error {
	l := leader{own, m, admin, r}
	nodes, err := l.nodes(ctx)
	if first := leaderOf(nodes); err != nil || first == nil || first.Name != own.Name {
		return err
	}
	if due := r.due(nodes); len(due) > 0 {
		return l.note(ctx, l.giveTurns(ctx, nodes, due))
	}
	if err := l.endStage(ctx, nodes); err != nil {
		return l.note(ctx, err)
	}
	// A node may have joined while the stage was ending.
	if nodes, err = l.nodes(ctx); err != nil || len(r.due(nodes)) > 0 {
		return err
	}
	r.Stage, r.Waiting = stages[slices.Index(stages, r.Stage)+1], ""
	if err := l.save(ctx); err != nil {
		return err
	}
	m.Notef("the rotation of %s has reached the stage %q", r.Names(), r.Stage)
	if r.Stage == Finished {
		return own.AtEnd(ctx, m)
	}
	return nil
}

type leader struct {
	ControlPlane
	m     *machine.Machine
	admin *kube.Client
	*Rotation
}

func (l leader) nodes(ctx context.Context) ([]corev1.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	return l.admin.Nodes().All(ctx, metav1.ListOptions{})
}

func (l leader) save(ctx context.Context) error {
	return machine.Briefly(ctx, func(ctx context.Context) error { return l.store(ctx, l.admin) })
}

// say lets `node rotate` and `status` show what the stage waits for.
func (l leader) say(ctx context.Context, text string) error {
	if l.Waiting == text {
		return nil
	}
	l.Waiting = text
	return l.save(ctx)
}

func (l leader) note(ctx context.Context, problem error) error {
	if problem == nil {
		return l.say(ctx, "")
	}
	_ = l.say(ctx, problem.Error()) // The log has it too, and the API server may be the problem.
	return problem
}

func (l leader) giveTurns(ctx context.Context, nodes, due []corev1.Node) (failure error) {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	for _, node := range due {
		if node.Annotations[TurnAnnotation] == l.turn() {
			continue
		}
		var err error
		if l.restartsServers(node) {
			err = l.checkMembers(ctx, nodes)
		}
		if err == nil {
			err = kube.IgnoreNotFound(annotate(ctx, l.admin, node.Name, TurnAnnotation, l.turn()))
		}
		if err != nil {
			failure = err
		}
	}
	return failure
}

// checkMembers keeps a restart from costing the quorum, and a member from being left out.
func (l leader) checkMembers(ctx context.Context, nodes []corev1.Node) error {
	names, err := l.Members(ctx, l.m)
	if err != nil {
		return fmt.Errorf("waiting for etcd: %w", err)
	}
	for _, name := range names {
		if !slices.ContainsFunc(nodes, func(node corev1.Node) bool { return node.Name == name && isControlPlane(node) }) {
			return fmt.Errorf("waiting for %s, a member of etcd with no Node; run `hyperkube node configure` there, or `hyperkube node remove %[1]s`", name)
		}
	}
	return nil
}
