package monitor

import (
	"context"
	"net"
	"strconv"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// serveRenewals listens on no more addresses than the API server does.
func serveRenewals(ctx context.Context, m *machine.Machine) error {
	node, err := state.Read(m)
	if err != nil {
		return err
	}
	address, _ := state.ServerFlags(m, component.APIServer).Lookup("bind-address")
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(address, strconv.Itoa(join.RenewalPort)))
	if err != nil {
		return err
	}
	return desired.Approver(node).ServeRenewals(ctx, m, listener)
}
