package health

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

// Form is how a server is run.
type Form string

// The forms. A Pod is one that the cluster has placed here.
const (
	Runtime   Form = "runtime"
	Unit      Form = "unit"
	StaticPod Form = "static pod"
	Pod       Form = "pod"
)

// CoreDNS is the name of the cluster's DNS server, and of its container.
const CoreDNS = "coredns"

// State is how a server, or the runtime, stands at one moment.
type State struct {
	state.Server
	Form Form
	// Instance differs for each start. It is "" for a server that has not started.
	Instance string
	// Up says that it has a process, of this Age where that is known. Exited says that it had one.
	Up, Exited bool
	Age        time.Duration
	// Restarts counts the runs before this one.
	Restarts int
	Masked   bool
	// Problem is nil for a server that is up and says that it is ready.
	Problem error

	// pid is a unit's. latest is a pod's newest container, and ended the newest of those that have exited.
	pid           int
	latest, ended machine.Container
}

// LeftOff reports whether the operator has masked a server that a node can do without.
func (s State) LeftOff() bool {
	c, err := component.Find(s.Name)
	return s.Masked && !s.Up && s.Form == Unit && s.Name != component.Balancer && (err != nil || c.Server == nil || !c.Server.Essential)
}

// Look returns the state of the runtime and of every server on the node, each after those that it needs.
func Look(ctx context.Context, m *machine.Machine, node *state.Node) []State {
	runtime := cri.Of(node)
	var containers []machine.Container
	runtimeErr := machine.Briefly(ctx, func(ctx context.Context) (err error) {
		if _, err = runtime.On(m).Status(ctx); err == nil {
			containers, err = runtime.On(m).SystemContainers(ctx)
		}
		return err
	})
	states := []State{{Server: state.Server{Name: runtime.Name, Unit: runtime.Unit()}, Form: Runtime}}
	states = append(states, servers(m, node, containers)...)
	return machine.SideBySide(states, func(s State) State {
		s.Problem = machine.Briefly(ctx, func(ctx context.Context) error {
			switch {
			case s.Form == Runtime:
				// It need not run under that unit, so only its answer counts.
				_ = s.lookAtUnit(ctx, m)
				return runtimeErr
			case s.Form == Unit:
				if err := s.lookAtUnit(ctx, m); err != nil {
					return err
				}
			case runtimeErr == nil:
				if err := s.lookAtPod(m, node, containers); err != nil {
					return err
				}
			}
			return Probe(ctx, m, s.Ready)
		})
		return s
	})
}

// servers adds to the recorded ones those that kubeadm and the cluster run here.
func servers(m *machine.Machine, node *state.Node, containers []machine.Container) (states []State) {
	for _, server := range node.Servers {
		s := State{Server: server, Form: Unit}
		if server.Unit == "" {
			s.Form = StaticPod
		}
		states = append(states, s)
	}
	// Where kubeadm runs the servers, set-up has recorded neither of these.
	_, ownAPI := node.Server(component.APIServer)
	_, ownProxy := node.Server(component.Proxy)
	placed := func(name string) bool {
		return slices.ContainsFunc(containers, func(c machine.Container) bool { return c.Name == name && !c.Pod.Static })
	}
	for _, c := range component.Servers() {
		if _, recorded := node.Server(c.Name); recorded || ownAPI || ownProxy {
			continue
		}
		if c.IsStaticPod() && m.Exists(c.ManifestFile()) {
			states = append(states, State{Server: kubeadmServer(c, m.Text(c.ManifestFile())), Form: StaticPod})
		} else if c.Name == component.Proxy && placed(c.Name) {
			// Its address is in a ConfigMap, which may move it, so it is judged by its container alone.
			states = append(states, State{Server: state.Server{Name: c.Name}, Form: Pod})
		}
	}
	if placed(CoreDNS) {
		states = append(states, State{Server: state.Server{Name: CoreDNS}, Form: Pod})
	}
	slices.SortStableFunc(states, func(a, b State) int { return rank(a.Name) - rank(b.Name) })
	return states
}

// rank puts first the servers that others need.
func rank(name string) int {
	first := []string{component.Kubelet, component.Etcd, component.APIServer, component.ControllerManager, component.Scheduler}
	if i := slices.Index(first, name); i >= 0 {
		return i
	}
	return len(first)
}

// kubeadmServer finds a server's health endpoint from the flags in its manifest.
func kubeadmServer(c component.Component, manifest string) state.Server {
	server := state.Server{Name: c.Name}
	var pod corev1.Pod
	if yaml.Unmarshal([]byte(manifest), &pod) != nil || len(pod.Spec.Containers) == 0 {
		return server
	}
	words := slices.Concat(pod.Spec.Containers[0].Command, pod.Spec.Containers[0].Args)
	flags, _ := flaglist.Parse(slices.DeleteFunc(words, func(word string) bool { return !flaglist.IsFlag(word) }))
	if h := c.Server.Health.With(flags); h.Port != 0 && (!h.MutualTLS || h.Scheme != "https") {
		if server.Ready = h.URL(h.Live); h.Ready != "" {
			server.Ready = h.URL(h.Ready)
		}
	}
	return server
}

var errNotStarted = errors.New("it has not started")

func (s *State) lookAtUnit(ctx context.Context, m *machine.Machine) error {
	unit, err := m.Units.Show(ctx, s.Unit)
	if err != nil {
		return err
	}
	s.Instance, s.Restarts, s.Masked, s.pid = unit.Invocation, unit.Restarts, unit.Masked, unit.MainPID
	s.Up = unit.MainPID != 0
	s.Exited = !s.Up && (unit.State == "failed" || unit.State == "activating" && unit.Restarts > 0)
	switch {
	case s.Up:
		s.Age = age(m, s.pid)
		return nil
	case s.Masked:
		return errors.New("its unit is masked")
	case s.Exited:
		return errors.New("it has exited")
	}
	return errors.New("it does not run")
}

func (s *State) lookAtPod(m *machine.Machine, node *state.Node, containers []machine.Container) error {
	for _, c := range containers {
		if c.Name != s.Name || c.Pod.Static != (s.Form == StaticPod) || c.Pod.Static && c.Pod.Name != s.Name+"-"+node.Name {
			continue
		}
		if s.latest.ID == "" || supersedes(c, s.latest) {
			s.latest = c
		}
		if c.Exited && (s.ended.ID == "" || supersedes(c, s.ended)) {
			s.ended = c
		}
	}
	c := s.latest
	s.Instance, s.Restarts, s.Up, s.Exited = c.ID, c.Attempt, c.Running, c.Exited
	switch {
	case s.Up:
		s.Age = max(m.Clock.Now().Sub(c.Started), 0)
		return nil
	case s.Exited:
		return fmt.Errorf("it has exited with status %d", c.ExitCode)
	}
	return errNotStarted
}

// supersedes picks the later run of one pod. Of two pods it keeps to one, so that looks can be compared.
func supersedes(a, b machine.Container) bool {
	if a.Pod.ID == b.Pod.ID {
		return a.Attempt > b.Attempt
	}
	return a.Pod.ID > b.Pod.ID
}

// needs reports whether a fault of the other would explain one of this server.
func (s State) needs(other State) bool {
	switch {
	case other.Name == s.Name:
		return false
	case other.Form == Runtime:
		return s.Form != Unit || s.Name == component.Kubelet
	case other.Name == component.Kubelet:
		return s.Form == StaticPod || s.Form == Pod
	case other.Name == component.Etcd, other.Name == component.APIServer:
		return s.Form != Runtime && rank(s.Name) > rank(other.Name)
	}
	return false
}

// SystemPod returns the state of a container in kube-system, by its name. Its Instance is "" if this node has none.
func SystemPod(ctx context.Context, m *machine.Machine, node *state.Node, name string) State {
	containers, _ := cri.Of(node).On(m).SystemContainers(ctx)
	s := State{Server: state.Server{Name: name}, Form: Pod}
	s.Problem = s.lookAtPod(m, node, containers)
	return s
}

// Excused reports whether something that the server needs is not ready.
func (s State) Excused(all []State) bool {
	return slices.ContainsFunc(all, func(other State) bool { return other.Problem != nil && s.needs(other) })
}

// Looping reports whether, by one look, the server keeps exiting: it is down or young, after several runs.
func (s State) Looping() bool {
	const runs = 2
	// A pod's count goes on over boots, but only a crash leaves an exited container in a running pod.
	crashed := s.Unit != "" || s.ended.ID != ""
	return crashed && s.Restarts >= runs && (s.Exited || s.Up && s.Age < recoverySpan)
}
