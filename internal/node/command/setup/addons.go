package setup

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"hyperpack/internal/model/render"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/site"
	"hyperpack/internal/node/state"
)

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

// planAddons applies the add-ons whose objects the cluster lacks, or has otherwise, and the site's files over them.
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
		actions = append(actions, w.applySite(true))
	}
	for _, file := range seen.due {
		actions = append(actions, w.applyAddon(file, defined))
	}
	if both || seen.site == site.Due {
		actions = append(actions, w.applySite(false))
	}
	return actions, nil
}

// applySite with first is before the add-ons, so a file may fail for want of them.
func (w *want) applySite(first bool) machine.Action {
	return machine.Step("apply the files of "+site.AddonDir, func(ctx context.Context, m *machine.Machine) error {
		var problems []string
		err := w.await(ctx, m, func(context.Context) (err error) {
			problems, err = site.ApplyAll(ctx, m, w.Node.Name)
			return err
		})
		if err != nil {
			return fmt.Errorf("storing the files of %s in the cluster: %w", site.AddonDir, err)
		}
		for _, problem := range problems {
			if !first {
				m.Notef("warning: %s", problem)
			}
		}
		return nil
	})
}

func (w *want) applyAddon(file string, defined []string) machine.Action {
	return machine.Step("apply "+file, func(ctx context.Context, m *machine.Machine) error {
		// Retried, since an object may be of a kind that the one before it defines.
		err := w.await(ctx, m, func(context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, w.Timeout)
			defer cancel()
			return judgeAddon(site.Addon(ctx, m, w.Node.Name, "apply", file), defined)
		})
		if err != nil {
			return fmt.Errorf("add-on %s: %w", strings.TrimSuffix(path.Base(file), ".yaml"), err)
		}
		return nil
	})
}

var (
	definedGroup = regexp.MustCompile(`(?m)^  group: (\S+)$`)
	unknownKind  = regexp.MustCompile(`no matches for kind "(\w+)" in version "(([^"/]*)[^"]*)"`)
	refused      = regexp.MustCompile(`.*( is invalid: |failed to create typed patch object|strict decoding error).*`)
)

// judgeAddon marks the failures that no waiting cures. defined holds the API groups that the node's add-ons bring.
func judgeAddon(err error, defined []string) error {
	if err == nil {
		return nil
	}
	const remedy = "fix the add-on in the spec and build again, or take it out of KUBE_ADDONS"
	for _, match := range unknownKind.FindAllStringSubmatch(err.Error(), -1) {
		// Any other group may yet be defined by a controller that an add-on has started.
		group := match[3]
		if !strings.Contains(group, ".") || strings.HasSuffix(group, ".k8s.io") && !slices.Contains(defined, group) {
			return machine.Permanent(fmt.Errorf("this cluster has no %s in %s; %s", match[1], match[2], remedy))
		}
	}
	if line := refused.FindString(err.Error()); line != "" {
		return machine.Permanent(fmt.Errorf("%s; %s", line, remedy))
	}
	return err
}
