package rollout

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/remote"
)

// A Node has the annotation markKey from before a rollout changes it until that has ended. So the next
// rollout knows where an install may be running, and tells its own cordon from the operator's.
const (
	markKey        = "hyperkube/rollout"
	markInstalling = "installing"
	markCordoned   = "cordoned"
	// markPatch changes the mark and the cordon in one step.
	markPatch = `{"metadata":{"annotations":{"` + markKey + `":%s}},"spec":{%s}}`
)

func (r *run) mark(ctx context.Context, name string, cordon bool) error {
	return r.asAdmin(ctx, func(ctx context.Context, admin *kube.Client) error {
		node, err := admin.Node(ctx, name)
		if err != nil || node.Annotations[markKey] == markCordoned {
			return err
		}
		mark, spec := markInstalling, ""
		if cordon && !node.Spec.Unschedulable {
			mark, spec = markCordoned, `"unschedulable":true`
		}
		return admin.Nodes().Merge(ctx, name, fmt.Sprintf(markPatch, strconv.Quote(mark), spec))
	})
}

func (r *run) unmark(ctx context.Context, name string) error {
	return r.asAdmin(ctx, func(ctx context.Context, admin *kube.Client) error {
		node, err := admin.Node(ctx, name)
		if err != nil || node.Annotations[markKey] == "" {
			return err
		}
		var spec string
		if node.Annotations[markKey] == markCordoned {
			spec = `"unschedulable":null`
		}
		return admin.Nodes().Merge(ctx, name, fmt.Sprintf(markPatch, "null", spec))
	})
}

// drain evicts a node's pods, as fast as their disruption budgets allow.
func (r *run) drain(ctx context.Context, node string) error {
	say := r.say(node)
	say("draining")
	command := remote.Kubectl(r.m, "drain", node, "--ignore-daemonsets", "--delete-emptydir-data", "--pod-selector=!"+remote.Label,
		"--timeout="+r.DrainTimeout.String())
	command.Stderr = &newLines{say: say}
	if _, err := r.m.Programs.Run(ctx, command); ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return fmt.Errorf("it was not drained, for the reason above; move or delete those pods, "+
			"loosen their disruption budget, or raise --drain-timeout from %s", r.DrainTimeout)
	}
	return nil
}

// newLines passes on each line once, since kubectl repeats a budget's refusal every few seconds.
type newLines struct {
	say     func(string)
	pending bytes.Buffer
	said    []string
}

func (w *newLines) Write(p []byte) (int, error) {
	for w.pending.Write(p); bytes.Contains(w.pending.Bytes(), []byte("\n")); {
		line, _ := w.pending.ReadString('\n')
		if line = strings.TrimSpace(line); line != "" && !slices.Contains(w.said, line) {
			w.said = append(w.said, line)
			w.say(line)
		}
	}
	return len(p), nil
}
