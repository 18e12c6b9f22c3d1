package flagcheck

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
)

// Change is what became of a flag that older versions had.
type Change struct {
	// Replacement is today's way to say the same, if there is one among the flags.
	Replacement flaglist.List
	// Why gives the reason, and what to do where there is no replacement.
	Why string
	// StillWorks marks a flag that the component accepts, though it is deprecated.
	StillWorks bool
	// OfValue says that the flag's name lives on, and its value is the trouble.
	OfValue bool
}

// Explain returns the change as a message about the flag.
func (c Change) Explain(flag flaglist.Flag) string {
	text := "--" + flag.Name + " no longer exists"
	switch {
	case c.OfValue:
		text = fmt.Sprintf("--%s=%s does not work today", flag.Name, flag.Value)
	case c.StillWorks:
		text = "--" + flag.Name + " is deprecated"
	}
	text += ": " + c.Why
	if len(c.Replacement) > 0 {
		text += "; use " + strings.Join(c.Replacement.Words(), " ")
	}
	return text
}

// ChangeOf says what became of a component's flag, if it is one that is known to have changed.
func ChangeOf(name string, flag flaglist.Flag) (Change, bool) {
	if change, ok := changeOfValue(name, flag); ok {
		return change, true
	}
	for _, row := range Retirements() {
		if !slices.Contains(row.Components, name) || !slices.Contains(row.Flags, flag.Name) {
			continue
		}
		change := Change{Why: row.Why}
		if row.RenamedTo != "" {
			renamed := flaglist.Flag{Name: row.RenamedTo, Words: []string{"--" + row.RenamedTo}}
			if flag.HasValue {
				renamed = flaglist.New(row.RenamedTo, flag.Value)
			}
			change.Replacement = flaglist.List{renamed}
		}
		return change, true
	}
	return Change{}, false
}

func changeOfValue(name string, flag flaglist.Flag) (Change, bool) {
	switch base := path.Base(flag.Value); {
	case name == component.Kubelet && flag.Name == "config" &&
		(strings.HasSuffix(flag.Value, "/") || strings.HasSuffix(base, ".d") || strings.Contains(base, "manifest") && path.Ext(base) == ""):
		return Change{OfValue: true, Why: "--config once named the folder of static pods, and now names a KubeletConfiguration file",
			Replacement: flaglist.List{flaglist.New("pod-manifest-path", flag.Value)}}, true
	case (name == component.Kubelet || name == component.ControllerManager) &&
		flag.Name == "cloud-provider" && flag.Value != "" && flag.Value != "external":
		return Change{OfValue: true, Why: "cloud providers have left Kubernetes, so run your cloud's cloud-controller-manager",
			Replacement: flaglist.List{flaglist.New("cloud-provider", "external")}}, true
	case name == component.Proxy && flag.Name == "proxy-mode" && flag.Value == "userspace":
		return Change{
			OfValue: true, Why: "the userspace proxy was removed",
			Replacement: flaglist.List{flaglist.New("proxy-mode", "iptables")},
		}, true
	case name != component.Etcd && flag.Name == "master" &&
		(strings.HasPrefix(flag.Value, "http://") || strings.HasSuffix(flag.Value, ":8080")):
		return Change{OfValue: true, Why: "the API server's insecure port (8080) is gone; " + useKubeconfig}, true
	case name == component.APIServer && (flag.Name == "admission-control" || flag.Name == "enable-admission-plugins"):
		return changeOfAdmission(flag)
	}
	return Change{}, false
}

// removedAdmission lists admission plugins for which the API server now refuses to start.
var removedAdmission = []string{
	"DenyEscalatingExec", "DenyExecOnPrivileged", "InitialResources", "Initializers",
	"PersistentVolumeLabel", "PodPreset", "PodSecurityPolicy", "SecurityContextDeny",
}

func changeOfAdmission(flag flaglist.Flag) (Change, bool) {
	var kept, gone []string
	for plugin := range strings.SplitSeq(flag.Value, ",") {
		if slices.Contains(removedAdmission, plugin) {
			gone = append(gone, plugin)
		} else if plugin != "" {
			kept = append(kept, plugin)
		}
	}
	if len(gone) == 0 && flag.Name != "admission-control" {
		return Change{}, false
	}
	// The replacement displaces our default, without which any kubelet could change any node.
	if !slices.Contains(kept, "NodeRestriction") {
		kept = append(kept, "NodeRestriction")
	}
	change := Change{
		Replacement: flaglist.List{flaglist.New("enable-admission-plugins", strings.Join(kept, ","))},
		Why:         "plugins are now added to a default set, in an order of the API server's choosing",
		StillWorks:  len(gone) == 0, OfValue: len(gone) > 0,
	}
	if len(gone) > 0 {
		change.Why = "there is no longer an admission plugin " + strings.Join(gone, " or ")
	}
	return change, true
}
