package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/host"
	"hyperpack/internal/node/installed"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/record"
)

type status struct {
	Release  string         `json:"release"`
	Previous string         `json:"previous,omitempty"`
	Setup    record.Outcome `json:"setup"`
	Name     string         `json:"name,omitempty"`
	Role     string         `json:"role,omitempty"`
	Mode     kubeenv.Mode   `json:"mode,omitempty"`
	Parts    []part         `json:"parts"`
	Healthy  bool           `json:"healthy"`
}

// part is the runtime, a server, or the Node as the cluster sees it.
type part struct {
	Name    string `json:"name"`
	Form    string `json:"form"`
	Problem string `json:"problem,omitempty"`
}

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show the release, how set-up went, and each component's health",
		Long:    "The exit status is 1 unless the node is set up and every part of it is healthy.",
		Example: "  hyperkube node status --json",
		Args:    cobra.NoArgs,
	}
	asJSON := cliutil.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := needRoot(); err != nil {
			return err
		}
		s, err := readStatus(cmd.Context())
		if err != nil {
			return err
		}
		if *asJSON {
			err = cliutil.PrintJSON(cmd, s)
		} else {
			err = s.print(cmd.OutOrStdout())
		}
		if err == nil && !s.Healthy {
			return errors.New("the node is not healthy; see `hyperkube node check` and `journalctl -u hyperkube-configure`")
		}
		return err
	}
	return cmd
}

func readStatus(ctx context.Context) (*status, error) {
	current, err := releaseInUse("/")
	if err != nil {
		return nil, err
	}
	s := &status{Release: current.Release.Tag, Parts: []part{}}
	if machine, err := installed.Open("/"); err == nil {
		defer machine.Close()
		if previous, err := machine.Previous(); err == nil {
			s.Previous = previous.Release.Tag
		}
	}
	if s.Setup, err = record.ReadOutcome(); err != nil {
		return nil, err
	}
	node, err := record.ReadIfAny("/")
	if err != nil || node == nil {
		return s, err
	}
	s.Name, s.Mode, s.Role, s.Healthy = node.Name, node.Mode, "worker", s.Setup.Phase != record.Failed
	if node.ControlPlane {
		s.Role = "control plane"
	}
	add := func(name, form string, probe func(context.Context) error) {
		p := part{Name: name, Form: form}
		if err := host.Briefly(ctx, probe); err != nil {
			p.Problem, s.Healthy = err.Error(), false
		}
		s.Parts = append(s.Parts, p)
	}
	add(node.Runtime().Name, "runtime", node.Runtime().Endpoint.Ping)
	for _, server := range node.Servers {
		form := "unit"
		if server.Unit == "" {
			form = "static pod"
		}
		add(server.Name, form, func(ctx context.Context) error { return record.Probe(ctx, server.Ready) })
	}
	add(node.Name, "Node", func(ctx context.Context) error {
		registered, err := record.Registered(ctx, node.Name)
		if err != nil {
			return err
		}
		return kube.NotReady(registered)
	})
	return s, nil
}

func (s *status) print(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "release\t%s\n", s.Release)
	if s.Previous != "" {
		fmt.Fprintf(table, "previous\t%s\n", s.Previous)
	}
	setup := cmp.Or(string(s.Setup.Phase), "not run since boot; it waits for "+component.KubeEnvFile)
	fmt.Fprintf(table, "set-up\t%s\n", strings.TrimSuffix(setup+": "+s.Setup.Message, ": "))
	if s.Name != "" {
		fmt.Fprintf(table, "role\t%s, in %s mode\n\n", s.Role, s.Mode)
	}
	for _, p := range s.Parts {
		fmt.Fprintf(table, "%s\t%s\t%s\n", p.Name, p.Form, cmp.Or(p.Problem, "healthy"))
	}
	return table.Flush()
}
