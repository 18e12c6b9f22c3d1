package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

const (
	// lookInterval keeps the watching cheap, and effortWindow is long enough to tell work from a retry.
	lookInterval = time.Second
	effortWindow = 5 * time.Second
	// steadySpan is how long a server must have been up. One that cannot work with what it finds in the
	// cluster answers its health check first, and exits a moment later. After a crash it is recoverySpan.
	steadySpan   = 4 * time.Second
	recoverySpan = 12 * time.Second
	// mostExits is how often a server may exit of its own fault during one wait.
	mostExits = 3
	// longestDown is how long it may then stay down: the kubelet's pauses grow to five minutes.
	longestDown = 30 * time.Second
)

// Await calls try until it succeeds or fails permanently. It gives up when the servers have made no
// progress for as long as limit, or as soon as one keeps exiting of its own fault. It then says why.
func Await(ctx context.Context, m *machine.Machine, node *state.Node, limit time.Duration, try func(context.Context) error) error {
	return NewWatch(m, node).Await(ctx, limit, try)
}

// Watch follows a node's servers from look to look.
type Watch struct {
	m         *machine.Machine
	node      *state.Node
	looked    time.Time
	states    []State
	histories map[string]*history
	// advanced and fault are what the looks have found.
	advanced bool
	fault    *Fault
}

// history is what a watch remembers of one server.
type history struct {
	instance string
	// since is when this instance was first seen, and down when it was first seen to have exited.
	since, down time.Time
	// hadFiles is when it was last not seen to wait for a missing file.
	hadFiles time.Time
	// ended is how many of its runs had ended at the last look. exits counts those that the watch saw
	// end, and faults those of them that were the server's own fault, as blamed says of the last one.
	ended, exits, faults    int
	blamed, wasUp, wasReady bool
	effort                  Effort
}

// NewWatch returns a watch that has not looked yet.
func NewWatch(m *machine.Machine, node *state.Node) *Watch {
	return &Watch{m: m, node: node, histories: map[string]*history{}}
}

// Await is like the function Await, but keeps what the watch has seen for Steady and for later waits.
func (w *Watch) Await(ctx context.Context, limit time.Duration, try func(context.Context) error) error {
	advancing := func(context.Context) bool {
		advanced := w.advanced
		w.advanced = false
		return advanced
	}
	err := w.m.PollWhile(ctx, limit, advancing, func(limited context.Context) error {
		err := try(limited)
		if err == nil || machine.IsPermanent(err) {
			return err
		}
		if w.m.Clock.Now().Sub(w.looked) >= lookInterval {
			w.look(ctx)
		}
		if w.fault != nil {
			return machine.Permanent(w.fault)
		}
		return err
	})
	if err == nil || machine.IsPermanent(err) || ctx.Err() != nil {
		return err
	}
	if fault := Diagnose(ctx, w.m, w.node); fault != nil {
		return fmt.Errorf("no progress for %s: %w\n  Waiting ended with: %s", limit, fault, Quote(err.Error()))
	}
	return fmt.Errorf("no progress for %s: %w", limit, err)
}

// Steady looks, and fails unless each server is ready and has stayed up.
func (w *Watch) Steady(ctx context.Context) error {
	if w.m.Clock.Now().Sub(w.looked) >= lookInterval/2 {
		w.look(ctx)
	}
	for _, s := range w.states {
		p, needed := w.histories[s.Name], steadySpan
		if p.exits > 0 || s.Looping() {
			needed = recoverySpan
		}
		switch {
		case s.LeftOff():
		case s.Problem != nil:
			return fmt.Errorf("%s: %w", s.Name, s.Problem)
		case s.Form != Runtime && max(s.Age, w.looked.Sub(p.since)) < needed:
			return fmt.Errorf("%s has not yet stayed up for %s", s.Name, needed)
		}
	}
	return nil
}

func (w *Watch) look(ctx context.Context) {
	w.states = slices.DeleteFunc(Look(ctx, w.m, w.node), func(s State) bool {
		// kubeadm's CoreDNS belongs to the cluster, so set-up does not wait for it.
		return s.Name == CoreDNS && s.Form == Pod
	})
	w.looked, w.fault = w.m.Clock.Now(), nil
	for _, s := range w.states {
		p := w.follow(ctx, s)
		if w.progresses(s, p) {
			w.advanced = true
		}
		stuck := s.Exited && p.blamed && w.looked.Sub(p.down) >= longestDown
		if s.Excused(w.states) || s.missingFile(w.m) == "" {
			p.hadFiles = w.looked
		}
		stuck = stuck || w.looked.Sub(p.hadFiles) >= longestDown
		masked := s.Masked && !s.Up && s.Problem != nil && !s.LeftOff()
		if w.fault == nil && (masked || !s.Excused(w.states) && (stuck || p.faults >= mostExits && s.Problem != nil)) {
			w.fault = s.Fault(ctx, w.m, w.node)
		}
	}
}

// othersFault matches the last log line of a server that gave up on another, as happens on a slow machine.
var othersFault = regexp.MustCompile(`(?i)connection refused|connection reset|no route to host|network is unreachable|` +
	`timed out|i/o timeout|handshake timeout|Client\.Timeout|deadline exceeded|leader ?election lost|is forbidden|unable to handle the request`)

// follow brings a server's history up to date.
func (w *Watch) follow(ctx context.Context, s State) *history {
	ended := s.Restarts
	if s.Exited {
		ended++
	}
	p := w.histories[s.Name]
	if p == nil {
		p = &history{ended: s.Restarts, since: w.looked, hadFiles: w.looked}
		w.histories[s.Name] = p
	}
	if s.Instance != p.instance || !s.Up {
		p.instance, p.since, p.effort = s.Instance, w.looked, Effort{}
	}
	// A pod's count goes on over boots, and only a container that has exited shows a crash.
	if ended > p.ended && (s.Unit != "" || s.ended.ID != "") {
		p.exits++
		s.Exited = true
		cause, _ := s.Cause(ctx, w.m)
		const killed, terminated = 137, 143
		stopped := s.Unit == "" && s.ended.Reason != "OOMKilled" && slices.Contains([]int{0, killed, terminated}, s.ended.ExitCode)
		if p.down, p.blamed = w.looked, !stopped && !othersFault.MatchString(cause); p.blamed && !s.Excused(w.states) {
			p.faults++
		}
	}
	if s.Excused(w.states) {
		p.down = w.looked
	}
	if s.Instance != "" || s.Exited {
		p.ended = ended
	}
	return p
}

// progresses reports whether a server has started or become ready for the first time, or is at work in between.
func (w *Watch) progresses(s State, p *history) bool {
	if s.Problem == nil {
		first := !p.wasReady
		p.wasReady = true
		return first
	}
	if s.Up && !p.wasUp {
		p.wasUp = true
		return true
	}
	// Starting over and over is work, but no progress.
	if !s.Up || p.exits >= mostExits || w.looked.Sub(p.effort.at) < effortWindow {
		return false
	}
	pids := []int{s.pid}
	if s.Unit == "" {
		for _, process := range Processes(w.m, s.Name) {
			pids = append(pids, process.PID)
		}
	}
	before := p.effort
	p.effort = Measure(w.m, pids...)
	return !before.at.IsZero() && p.effort.BusySince(before)
}

// Diagnose returns the fault of the first server, in the order of their needs, that has one; or nil.
func Diagnose(ctx context.Context, m *machine.Machine, node *state.Node) *Fault {
	states := slices.DeleteFunc(Look(ctx, m, node), func(s State) bool { return s.LeftOff() || s.Problem == nil && !s.Looping() })
	// kube-proxy, and all that comes after it, waits for the Node.
	if len(states) == 0 || states[0].Form != Runtime && rank(states[0].Name) > rank(component.Scheduler) && !states[0].Looping() {
		if _, err := Registered(ctx, m, node.Name); err != nil {
			return Unregistered(ctx, m, node, err)
		} else if len(states) == 0 {
			return nil
		}
	}
	return states[0].Fault(ctx, m, node)
}

// Unregistered explains why a kubelet has no Node, given the error of Registered.
func Unregistered(ctx context.Context, m *machine.Machine, node *state.Node, err error) *Fault {
	kubelet := State{Server: state.Server{Name: component.Kubelet, Unit: component.Kubelet + ".service"}, Form: Unit}
	f := &Fault{What: "the kubelet has not registered the node"}
	f.Cause, f.Log = kubelet.Cause(ctx, m)
	switch {
	case apierrors.IsNotFound(err) || errors.Is(err, fs.ErrNotExist):
		f.Remedy = "correct what its log names" + kubelet.settings(node)
	case kube.StatusCode(err) != 0:
		f.What, f.Cause = "the API server refuses the kubelet", Quote(err.Error())
		f.Remedy = "if the cluster was made anew, run `hyperkube node reset` and join again"
	default:
		// The balancer can only close a connection, and tells the reason apart.
		if relay, runs := node.Server(component.Balancer); runs {
			err = cmp.Or(machine.Briefly(ctx, func(ctx context.Context) error { return Probe(ctx, m, relay.Ready) }), err)
		}
		f.What, f.Cause = "the API server at "+node.APIServer+" does not answer", Quote(err.Error())
		f.Remedy = "see `hyperkube node status` on the control plane, and that no firewall is in between"
	}
	f.Remedy = Remedy(f.Cause, f.Remedy)
	return f
}
