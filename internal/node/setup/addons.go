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
	"hyperpack/internal/node/health"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/pki"
	"hyperpack/internal/node/record"
)

// addonsPhase applies the add-ons whose objects the cluster lacks, or has otherwise.
func addonsPhase() phase { return newPhase("add-ons", observeAddons, planAddons) }

func kubectl(ctx context.Context, m *machine.Machine, verb, file string) error {
	return kube.Kubectl(ctx, m, pki.AdminKubeconfig(m), verb, file)
}

// observeAddons returns the files that are not known to be applied.
func observeAddons(ctx context.Context, m *machine.Machine, w *want) (files []string, err error) {
	for _, file := range w.Plan.Files {
		if file.Kind != render.Objects {
			continue
		}
		// On a host with no diff program, an add-on is applied every time.
		if w.willWrite(file.Path) ||
			machine.Briefly(ctx, func(ctx context.Context) error { return kubectl(ctx, m, "diff", file.Path) }) != nil {
			files = append(files, file.Path)
		}
	}
	return files, nil
}

func planAddons(w *want, files []string) (actions []machine.Action, err error) {
	var all strings.Builder
	for _, file := range w.Plan.Files {
		if file.Kind == render.Objects {
			all.Write(file.Data)
		}
	}
	var defined []string
	for _, match := range definedGroup.FindAllStringSubmatch(all.String(), -1) {
		defined = record.Union(defined, match[1])
	}
	for _, file := range files {
		actions = append(actions, applyAddon{file: file, defined: defined, node: w.Node, limit: w.Timeout})
	}
	return actions, nil
}

type applyAddon struct {
	file string
	// defined holds the API groups that the node's add-ons bring.
	defined []string
	node    *record.Node
	limit   time.Duration
}

func (a applyAddon) String() string { return "apply " + a.file }

func (a applyAddon) Do(ctx context.Context, m *machine.Machine) error {
	// Retried, since an object may be of a kind that the one before it defines.
	err := health.Await(ctx, m, a.node, a.limit, func(context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, a.limit)
		defer cancel()
		return a.judge(kubectl(ctx, m, "apply", a.file))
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
	const remedy = "mend the add-on in the spec and build again, or take it out of KUBE_ADDONS"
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
