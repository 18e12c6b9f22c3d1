// Package preflight judges a host, without changing anything, by what a node needs of it.
package preflight

import (
	"context"
	"fmt"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/runtime/cri"
)

// Level is how bad a finding is.
type Level string

// The levels. Only Fail makes `node check` fail.
const (
	OK   Level = "ok"
	Warn Level = "warn"
	Fail Level = "fail"
)

// Finding is the result of one check. The zero value says that the check does not apply.
type Finding struct {
	Check  string `json:"check"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
	// Dooms says that set-up cannot succeed, and would not fix this.
	Dooms bool `json:"-"`
}

// Configure is the remedy for all that set-up fixes.
const Configure = "run `hyperkube node configure`"

// Passed returns a finding of nothing wrong.
func Passed(format string, a ...any) Finding {
	return Finding{Level: OK, Detail: fmt.Sprintf(format, a...)}
}

// Warning returns a finding that a node can live with.
func Warning(detail, remedy string) Finding {
	return Finding{Level: Warn, Detail: detail, Remedy: remedy}
}

// Failure returns a finding that a node cannot live with.
func Failure(detail, remedy string) Finding {
	return Finding{Level: Fail, Detail: detail, Remedy: remedy}
}

func (f Finding) doomsIf(certain bool) Finding {
	f.Dooms = certain
	return f
}

// Check is one named look at the machine.
type Check struct {
	Name string
	Run  func(context.Context) Finding
}

// Run returns the findings of the checks that apply.
func Run(ctx context.Context, checks ...Check) (findings []Finding) {
	for _, check := range checks {
		var finding Finding
		_ = machine.Briefly(ctx, func(ctx context.Context) error {
			finding = check.Run(ctx)
			return nil
		})
		if finding.Check = check.Name; finding.Level != "" {
			findings = append(findings, finding)
		}
	}
	return findings
}

// Host is a machine, and what is known of the node that it is to be.
type Host struct {
	*machine.Machine
	// Plan is nil where there is no valid kube-env.
	Plan *render.Plan
	// Runtime has no Name where none is installed.
	Runtime cri.Runtime
	// Slot is the release that the node is to run, or nil where none is installed.
	Slot *installed.Slot
	// SetUp says that the machine has been a node. It then lacks nothing that only some pods need.
	SetUp bool
}

// Decisive returns the checks that can doom a set-up.
func (h Host) Decisive() []Check {
	return []Check{
		{"cgroups", h.Cgroups}, {"swap", h.Swap}, {"kernel modules", h.Modules}, {"disk space", h.Disks},
		{"runtime", h.RuntimePrograms}, {"CNI", h.Plugins}, {"iptables", h.Iptables}, {"authorities", h.CAs},
		{"hosts file", h.HostsFile},
	}
}

// Bridged reports whether the pods' network is, or is to be, ours.
func (h Host) Bridged() bool {
	other, _ := podnet.Other(h.Machine)
	return other == "" && (h.Plan == nil || !h.Plan.Settings.NoBridge)
}

func (h Host) server(name string) (render.Server, bool) {
	if h.Plan == nil {
		return render.Server{}, false
	}
	return h.Plan.Server(name)
}

// byKubeadm reports whether kubeadm is to give the kubelet its settings, which are then not ours to foresee.
func (h Host) byKubeadm() bool { return h.Plan != nil && h.Plan.Settings.Mode == kubeenv.Kubeadm }

func (h Host) runsProxy() bool {
	_, runs := h.server(component.Proxy)
	return runs
}
