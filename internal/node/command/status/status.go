// Package status says which release a node runs, how its set-up went, and how each of its parts stands.
package status

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/condition"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

// Status is what `node status` prints.
type Status struct {
	// Product is nil for a release that is only Kubernetes.
	Product  *releaseinfo.Product `json:"product,omitempty"`
	Release  string               `json:"release"`
	Previous string               `json:"previous,omitempty"`
	Setup    state.Outcome        `json:"setup"`
	// Install is set while an install has the servers stopped.
	Install Install          `json:"install,omitempty"`
	Name    string           `json:"name,omitempty"`
	Role    string           `json:"role,omitempty"`
	Mode    string           `json:"mode,omitempty"`
	Parts   []condition.Part `json:"parts"`
	// Etcd is set on one of several control planes. Another's failure does not make this node unhealthy.
	Etcd *members.Summary `json:"etcd,omitempty"`
	// Masked lists the node's units that the operator has masked.
	Masked []string `json:"masked,omitempty"`
	// Cause is the first failure, with its remedy.
	Cause   *condition.Finding `json:"cause,omitempty"`
	Healthy bool               `json:"healthy"`
}

// Install is how an unfinished install stands.
type Install string

// An install that holds the node's lock is under way. One that does not was interrupted.
const (
	UnderWay    Install = "under way"
	Interrupted Install = "interrupted"
)

var lateForms = map[string]int{"condition": 1, "monitor loop": 2}

// Read looks at the node once.
func Read(ctx context.Context, m *machine.Machine) (*Status, error) {
	current, err := installed.InUse(m)
	if err != nil {
		return nil, err
	}
	s := &Status{
		Product: current.Release.Product, Release: current.Release.Tag, Previous: previous(m), Install: install(m), Parts: []condition.Part{},
	}
	if s.Setup, err = state.ReadOutcome(m); err != nil {
		return nil, err
	}
	subject, err := condition.Observe(ctx, m)
	if err != nil || subject.Node == nil {
		return s, err
	}
	s.Name, s.Mode, s.Role = subject.Node.Name, subject.Profile.ModeName, "worker"
	if subject.Profile.ControlPlane {
		s.Role = "control plane"
	}
	var units []string
	for _, server := range subject.Node.Servers {
		units = append(units, server.Unit)
	}
	units = append(units, subject.Runtime.Unit(), installtree.ConfigureUnit, installtree.ImagesUnit, installtree.MonitorUnit, installtree.NetworkUnit)
	units = slices.DeleteFunc(units, func(name string) bool { return name == "" })
	// If systemd does not answer, the servers' lines say so.
	shown, _ := m.ShowUnits(ctx, units...)
	s.Masked = slices.DeleteFunc(units, func(name string) bool { return !shown[name].Masked })

	findings := subject.Judge(ctx, condition.Status)
	for _, f := range findings {
		if s.Etcd = cmp.Or(s.Etcd, f.Members); f.Members == nil {
			s.Parts = append(s.Parts, parts(f)...)
		}
	}
	// The node's own parts come first, and the whole conditions after them.
	slices.SortStableFunc(s.Parts, func(a, b condition.Part) int { return cmp.Compare(lateForms[a.Form], lateForms[b.Form]) })
	if failures := findings.Failures(); len(failures) > 0 {
		s.Cause = &failures[0]
	}
	s.Healthy = s.Setup.Phase != state.Failed && s.Install == "" && s.Cause == nil
	return s, nil
}

// parts returns a finding's lines. Those of a symptom point to its cause, and give no remedy of their own.
func parts(f condition.Finding) []condition.Part {
	if f.Parts == nil {
		part := condition.Part{Name: f.Check, Form: "condition", Remedy: f.Remedy}
		switch f.Level {
		case condition.OK:
			part.Detail = f.Detail
		case condition.Warn:
			part.Warning = f.Detail
		case condition.Fail:
			part.Problem = f.Detail
		}
		f.Parts = []condition.Part{part}
	}
	for i, part := range f.Parts {
		if f.Cause != "" && part.Problem != "" {
			// A server's own log line is worth reading, whatever the cause.
			if f.Parts[i].Remedy = ""; part.Log == "" {
				f.Parts[i].Problem = "fails because of " + strconv.Quote(f.Cause)
			}
		}
	}
	return f.Parts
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

// Print writes the status as a table.
func (s *Status) Print(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if s.Product != nil {
		fmt.Fprintf(table, "product\t%s\n", s.Product)
	}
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
		if p.Warning != "" {
			p.Warning = "warning: " + p.Warning
		}
		healthy := strings.TrimSuffix("healthy: "+cmp.Or(p.Detail, p.APIServers.String()), ": ")
		fmt.Fprintf(table, "%s\t%s\t%s\n", p.Name, p.Form, cmp.Or(p.Problem, p.Warning, p.Pending, healthy))
		if p.Remedy != "" {
			fmt.Fprintf(table, "\t\tRemedy: %s\n", p.Remedy)
		}
	}
	if s.Etcd != nil {
		fmt.Fprintf(table, "\nmembers\t%s\n", s.Etcd.Line())
		for _, member := range s.Etcd.Members {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", member.Name, member.Address, member.Role, cmp.Or(member.Problem, "healthy"))
		}
	}
	return table.Flush()
}
