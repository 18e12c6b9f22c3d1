package setup

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"hyperpack/internal/model/render"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/site"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
)

// addonsPhase applies the add-ons whose objects the cluster lacks, or has otherwise, and the site's files over them.
func addonsPhase() phase { return newPhase("add-ons", observeAddons, planAddons) }

type addonsState struct {
	// due holds the add-ons' files that are not known to be applied.
	due  []string
	site site.State
	// folders are those of the operator's that are missing.
	folders []string
}

func observeAddons(ctx context.Context, m *machine.Machine, w *want) (seen addonsState, err error) {
	seen.folders = site.MissingFolders(ctx, m, w.Node)
	if w.Node.ControlPlane {
		seen.site = site.Observe(ctx, m, w.Node.Name)
	}
	for _, file := range w.Plan.Files {
		if file.Kind != render.Objects {
			continue
		}
		// An edit of the site's may hand fields back. On a host with no diff program, an add-on is applied every time.
		if w.willWrite(file.Path) || seen.site == site.Due ||
			machine.Briefly(ctx, func(ctx context.Context) error { return site.Addon(ctx, m, w.Node.Name, "diff", file.Path) }) != nil {
			seen.due = append(seen.due, file.Path)
		}
	}
	return seen, nil
}

func planAddons(w *want, seen addonsState) (actions []machine.Action, err error) {
	for _, dir := range seen.folders {
		actions = append(actions, machine.MakeDir{Path: dir})
	}
	var all strings.Builder
	for _, file := range w.Plan.Files {
		if file.Kind == render.Objects {
			all.Write(file.Data)
		}
	}
	var defined []string
	for _, match := range definedGroup.FindAllStringSubmatch(all.String(), -1) {
		defined = state.Union(defined, match[1])
	}
	// The site goes first, so that it owns its fields and the add-ons leave them alone. It goes again
	// afterwards, since a partial file needs the object that it changes.
	both := seen.site != site.None && len(seen.due) > 0
	if both {
		actions = append(actions, applySite{first: true, node: w.Node, limit: w.Timeout})
	}
	for _, file := range seen.due {
		actions = append(actions, applyAddon{file: file, defined: defined, node: w.Node, limit: w.Timeout})
	}
	if both || seen.site == site.Due {
		actions = append(actions, applySite{node: w.Node, limit: w.Timeout})
	}
	return actions, nil
}

type applySite struct {
	// first says that the add-ons have not been applied yet, so a file may fail for want of them.
	first bool
	node  *state.Node
	limit time.Duration
}

func (a applySite) String() string { return "apply the files of " + site.AddonDir }

func (a applySite) Do(ctx context.Context, m *machine.Machine) error {
	var problems []string
	err := health.Await(ctx, m, a.node, a.limit, func(context.Context) (err error) {
		problems, err = site.ApplyAll(ctx, m, a.node.Name)
		return err
	})
	if err != nil {
		return fmt.Errorf("storing the files of %s in the cluster: %w", site.AddonDir, err)
	}
	for _, problem := range problems {
		if !a.first {
			m.Notef("warning: %s", problem)
		}
	}
	return nil
}

type applyAddon struct {
	file string
	// defined holds the API groups that the node's add-ons bring.
	defined []string
	node    *state.Node
	limit   time.Duration
}

func (a applyAddon) String() string { return "apply " + a.file }

func (a applyAddon) Do(ctx context.Context, m *machine.Machine) error {
	// Retried, since an object may be of a kind that the one before it defines.
	err := health.Await(ctx, m, a.node, a.limit, func(context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, a.limit)
		defer cancel()
		return a.judge(site.Addon(ctx, m, a.node.Name, "apply", a.file))
	})
	if err != nil {
		return fmt.Errorf("add-on %s: %w", strings.TrimSuffix(path.Base(a.file), ".yaml"), err)
	}
	return nil
}

var (
	definedGroup = regexp.MustCompile(`(?m)^  group: (\S+)$`)
	unknownKind  = regexp.MustCompile(`no matches for kind "(\w+)" in version "(([^"/]*)[^"]*)"`)
	refused      = regexp.MustCompile(`.*( is invalid: |failed to create typed patch object|strict decoding error).*`)
)

// judge marks the failures that no waiting cures.
func (a applyAddon) judge(err error) error {
	if err == nil {
		return nil
	}
	const remedy = "fix the add-on in the spec and build again, or take it out of KUBE_ADDONS"
	for _, match := range unknownKind.FindAllStringSubmatch(err.Error(), -1) {
		// Any other group may yet be defined by a controller that an add-on has started.
		group := match[3]
		if !strings.Contains(group, ".") || strings.HasSuffix(group, ".k8s.io") && !slices.Contains(a.defined, group) {
			return machine.Permanent(fmt.Errorf("this cluster has no %s in %s; %s", match[1], match[2], remedy))
		}
	}
	if line := refused.FindString(err.Error()); line != "" {
		return machine.Permanent(fmt.Errorf("%s; %s", line, remedy))
	}
	return err
}
