// Package check looks, without changing anything, for what would keep a machine from being a node.
package check

import (
	"context"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/cri"
	"hyperpack/internal/node/installed"
)

// Level is how bad a finding is.
type Level string

// The levels. Only Fail makes `node check` fail.
const (
	OK   Level = "ok"
	Warn Level = "warn"
	Fail Level = "fail"
)

// Finding is the result of one check.
type Finding struct {
	Check  string `json:"check"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
}

func ok(format string, a ...any) Finding {
	return Finding{Level: OK, Detail: fmt.Sprintf(format, a...)}
}

func warn(detail, remedy string) Finding { return Finding{Level: Warn, Detail: detail, Remedy: remedy} }

func fail(detail, remedy string) Finding { return Finding{Level: Fail, Detail: detail, Remedy: remedy} }

// Machine is what the checks look at.
type Machine struct {
	// Files is the root file system, with /proc and /sys.
	Files fs.FS
	// Run runs a program and returns its stdout.
	Run func(ctx context.Context, args ...string) (string, error)
	Now time.Time
	// Slot is nil where no release is installed.
	Slot *installed.Slot
	// Plan is nil where there is no kube-env, or PlanErr says what is wrong with it.
	Plan    *render.Plan
	PlanErr error
	// Runtime has no Name where none is installed.
	Runtime cri.Runtime
}

const checkLimit = 10 * time.Second

// All runs every check that applies.
func (m *Machine) All(ctx context.Context) (findings []Finding) {
	for _, each := range []struct {
		name string
		run  func(context.Context) Finding
	}{
		{"kube-env", m.kubeEnv}, {"cgroups", m.cgroups}, {"swap", m.swap}, {"kernel modules", m.modules}, {"routes", m.routes},
		{"runtime", m.runtime}, {"images", m.images}, {"sandbox image", m.sandbox}, {"CNI", m.cni},
		{"iptables", m.iptables}, {"manifests", m.manifests}, {"names", m.names}, {"certificates", m.certificates},
	} {
		limited, cancel := context.WithTimeout(ctx, checkLimit)
		finding := each.run(limited)
		cancel()
		if finding.Check = each.name; finding.Level != "" {
			findings = append(findings, finding)
		}
	}
	return findings
}

// read returns a file's text, or "" if it cannot be read.
func (m *Machine) read(path string) string {
	data, _ := fs.ReadFile(m.Files, strings.TrimPrefix(path, "/"))
	return string(data)
}

func (m *Machine) has(path string) bool {
	_, err := fs.Stat(m.Files, strings.TrimPrefix(path, "/"))
	return err == nil
}

// running returns the flags of each process of a component.
func (m *Machine) running(name string) (processes []flaglist.List) {
	paths, _ := fs.Glob(m.Files, "proc/[0-9]*/cmdline")
	for _, path := range paths {
		words := strings.Split(strings.TrimSuffix(m.read(path), "\x00"), "\x00")
		if strings.HasSuffix("/"+words[0], "/hyperkube") && len(words) > 1 {
			words = words[1:]
		}
		if c, err := component.Find(words[0][strings.LastIndex(words[0], "/")+1:]); err == nil && c.Name == name && !strings.HasSuffix(words[0], "/proxy") {
			flags, _ := flaglist.Parse(words[1:])
			processes = append(processes, flags)
		}
	}
	return processes
}

// kubeletSets reports whether a flag, or else a key in one of the kubelet's files, has this value.
func (m *Machine) kubeletSets(flag, key, value string) bool {
	flags := m.running(component.Kubelet)
	if m.Plan != nil {
		planned, _ := m.Plan.Server(component.Kubelet)
		flags = append(flags, planned.Flags)
	}
	for _, list := range flags {
		if given, ok := list.Lookup(flag); ok {
			return given == value
		}
	}
	var settings map[string]any
	dropIns, _ := fs.Glob(m.Files, component.KubeletDropInDir[1:]+"/*.conf")
	for _, path := range append([]string{component.KubeletConfigFile}, dropIns...) {
		// A file that is not YAML stops the kubelet, which then says why.
		_ = yaml.Unmarshal([]byte(m.read(path)), &settings)
	}
	return fmt.Sprint(settings[key]) == value
}

func (m *Machine) kubeEnv(context.Context) Finding {
	switch {
	case m.Slot == nil:
		return warn("no release is installed", "run `hyperkube node install BUNDLE`")
	case m.PlanErr != nil:
		return fail(m.PlanErr.Error(), "mend "+component.KubeEnvFile+", then run `hyperkube node configure`")
	case m.Plan == nil:
		return warn("there is none", "write "+component.KubeEnvFile+"; `KUBERNETES_MASTER: true` is enough for a cluster of one")
	case len(m.Plan.Warnings) > 0:
		return warn(strings.Join(m.Plan.Warnings, "; "), "edit "+component.KubeEnvFile+", then run `hyperkube node configure`")
	}
	return ok("%s mode", m.Plan.Settings.Mode)
}
