// Package balance runs a worker's balancer.
package balance

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/balancer"
	"hyperpack/internal/node/state"
)

// Command returns `hyperkube node balance`.
func Command() *cobra.Command {
	return &cobra.Command{
		Use:     "balance",
		Short:   "Relay " + component.BalancerAddress + " to an API server that is ready",
		Example: "  journalctl -u " + installtree.BalancerUnit,
		Hidden:  true,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := balance(cmd.Context(), cmdutil.Live(cmd))
			if errors.Is(err, errUnused) {
				cmd.PrintErrln(err)
				os.Exit(installtree.BalancerUnused)
			}
			return err
		},
	}
}

var errUnused = errors.New("this node's kubeconfigs do not lead to the balancer, so it stops")

func balance(ctx context.Context, m *machine.Machine) error {
	if balancer.Abandoned(m) {
		return errUnused
	}
	node, err := state.Read(m)
	if err != nil {
		return err
	}
	b, err := balancer.New(m, node.APIServer, new(net.Dialer).DialContext, balancer.DefaultPace)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", component.BalancerAddress)
	if err != nil {
		return err
	}
	defer listener.Close()
	health, err := net.Listen("tcp", component.BalancerHealth)
	if err != nil {
		return err
	}
	defer health.Close()
	server := &http.Server{Handler: b, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(health) }() // If this ends, the monitor restarts the unit.

	// The set-up of a release that has no balancer knows of none to stop.
	used, stop := context.WithCancel(ctx)
	go func() {
		defer stop()
		for !balancer.Abandoned(m) {
			if m.Clock.Sleep(used, 10*time.Second) != nil {
				return
			}
		}
	}()
	if b.Run(used, listener); ctx.Err() == nil {
		return errUnused
	}
	return nil
}
