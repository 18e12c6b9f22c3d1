// Package status says which release a node runs, how its set-up went, and how each of its parts stands.
package status

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/balancer"
	"hyperpack/internal/node/product/site"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
)

// Status is what `node status` prints.
type Status struct {
	Release  string        `json:"release"`
	Previous string        `json:"previous,omitempty"`
	Setup    state.Outcome `json:"setup"`
	// Install is set while an install has the servers stopped.
	Install Install      `json:"install,omitempty"`
	Name    string       `json:"name,omitempty"`
	Role    string       `json:"role,omitempty"`
	Mode    kubeenv.Mode `json:"mode,omitempty"`
	Parts   []Part       `json:"parts"`
	// Etcd is set on one of several control planes. Another's failure does not make this node unhealthy.
	Etcd *members.Summary `json:"etcd,omitempty"`
	// Masked lists the node's units that the operator has masked.
	Masked  []string `json:"masked,omitempty"`
	Healthy bool     `json:"healthy"`
}

// Install is how an unfinished install stands.
type Install string

// An install that holds the node's lock is under way. One that does not was interrupted.
const (
	UnderWay    Install = "under way"
	Interrupted Install = "interrupted"
)

// Part is the runtime, a server, or the Node as the cluster sees it.
type Part struct {
	Name    string `json:"name"`
	Form    string `json:"form"`
	Problem string `json:"problem,omitempty"`
	// Pending says what is yet to come of a part that has no problem.
	Pending string `json:"pending,omitempty"`
	// Log is a command that shows more of the problem.
	Log      string `json:"log,omitempty"`
	Restarts int    `json:"restarts,omitempty"`
	// APIServers are those that a worker's balancer knows.
	APIServers balancer.Servers `json:"apiServers,omitempty"`
}

// Read looks at the node once.
func Read(ctx context.Context, m *machine.Machine) (*Status, error) {
	current, err := installed.InUse(m)
	if err != nil {
		return nil, err
	}
	s := &Status{Release: current.Release.Tag, Previous: previous(m), Install: install(m), Parts: []Part{}}
	if s.Setup, err = state.ReadOutcome(m); err != nil {
		return nil, err
	}
	node, err := state.ReadIfAny(m)
	if err != nil || node == nil {
		return s, err
	}
	s.Name, s.Mode, s.Role = node.Name, node.Mode, "worker"
	if node.ControlPlane {
		s.Role = "control plane"
	}
	s.addServers(ctx, m, node)
	s.Parts = append(s.Parts, inCluster(ctx, m, node.Name))
	builtins, err := health.Builtins(ctx, m, node)
	if err != nil {
		return nil, err
	}
	for _, b := range builtins {
		part := Part{Name: string(b.Name), Form: "built-in", Pending: b.Pending}
		if b.Problem != nil {
			part.Problem = b.Explain(ctx, m, node)
		}
		s.Parts = append(s.Parts, part)
	}
	files, err := site.Read(m)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		part := Part{Name: file.Path, Form: "your file", Problem: file.Problem, Pending: file.Note}
		if !file.Done && file.Problem == "" {
			part.Pending = cmp.Or(file.Note, "about to be taken up")
		}
		s.Parts = append(s.Parts, part)
	}
	for _, name := range []string{installtree.ConfigureUnit, installtree.ImagesUnit, installtree.MonitorUnit, installtree.NetworkUnit} {
		if unit, err := m.Units.Show(ctx, name); err == nil && unit.Masked {
			s.Masked = append(s.Masked, name)
		}
	}
	s.Etcd = members.Summarise(ctx, m)
	s.Healthy = s.Setup.Phase != state.Failed && s.Install == "" && (s.Etcd == nil || s.Etcd.Problem == "")
	for _, part := range s.Parts {
		s.Healthy = s.Healthy && part.Problem == ""
	}
	return s, nil
}

func previous(m *machine.Machine) string {
	store, err := installed.Open(m.Root)
	if err != nil {
		return ""
	}
	defer store.Close()
	slot, err := store.Previous()
	if err != nil {
		return ""
	}
	return slot.Release.Tag
}

func install(m *machine.Machine) Install {
	if !m.Exists(state.InterruptedMark) {
		return ""
	}
	held, err := m.TryLock(machine.NodeLock)
	if err != nil {
		return UnderWay
	}
	held.Close()
	return Interrupted
}

func (s *Status) addServers(ctx context.Context, m *machine.Machine, node *state.Node) {
	for _, current := range health.Look(ctx, m, node) {
		if current.Masked {
			s.Masked = append(s.Masked, current.Unit)
		}
		if current.LeftOff() {
			continue
		}
		part := Part{Name: current.Name, Form: string(current.Form), Restarts: current.Restarts}
		if current.Name == component.Balancer {
			part.APIServers = apiServers(ctx, m)
		}
		if current.Problem != nil || current.Looping() {
			fault := current.Fault(ctx, m, node)
			part.Problem, part.Log = fault.Summary(), fault.Log
		}
		s.Parts = append(s.Parts, part)
	}
}

func apiServers(ctx context.Context, m *machine.Machine) (servers balancer.Servers) {
	// One that does not answer has a problem already.
	_ = machine.Briefly(ctx, func(ctx context.Context) (err error) {
		servers, err = balancer.Ask(ctx, m)
		return err
	})
	return servers
}

func inCluster(ctx context.Context, m *machine.Machine, name string) Part {
	part := Part{Name: name, Form: "Node"}
	err := machine.Briefly(ctx, func(ctx context.Context) error {
		registered, err := health.Registered(ctx, m, name)
		if err != nil {
			return err
		}
		return cmp.Or(kube.NotReady(registered), health.Pressure(registered))
	})
	if err != nil {
		part.Problem = err.Error()
	}
	return part
}

// Print writes the status as a table.
func (s *Status) Print(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "release\t%s\n", s.Release)
	if s.Previous != "" {
		fmt.Fprintf(table, "previous\t%s\n", s.Previous)
	}
	if s.Install == Interrupted {
		fmt.Fprintf(table, "install\t%s with the servers stopped; `hyperkube node configure` starts them\n", s.Install)
	} else if s.Install != "" {
		fmt.Fprintf(table, "install\t%s\n", s.Install)
	}
	setup := cmp.Or(string(s.Setup.Phase), "not run since boot; it waits for "+component.KubeEnvFile)
	fmt.Fprintf(table, "set-up\t%s\n", strings.TrimSuffix(setup+": "+strings.ReplaceAll(s.Setup.Message, "\n", "\n\t"), ": "))
	if len(s.Masked) > 0 {
		fmt.Fprintf(table, "masked\t%s\n", strings.Join(s.Masked, ", "))
	}
	if s.Name != "" {
		fmt.Fprintf(table, "role\t%s, in %s mode\n\n", s.Role, s.Mode)
	}
	for _, p := range s.Parts {
		if p.Log != "" {
			p.Problem += "; see `" + p.Log + "`"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", p.Name, p.Form,
			cmp.Or(p.Problem, p.Pending, strings.TrimSuffix("healthy: "+p.APIServers.String(), ": ")))
	}
	if s.Etcd != nil {
		fmt.Fprintf(table, "\nmembers\t%s\n", s.Etcd.Line())
		for _, member := range s.Etcd.Members {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", member.Name, member.Address, member.Role, cmp.Or(member.Problem, "healthy"))
		}
	}
	return table.Flush()
}
