package etcd

import (
	"errors"
	"fmt"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
)

const pkiDir = component.PKIDir + "/etcd"

// Local returns the member that this node runs.
func Local(m *machine.Machine) (machine.Etcd, error) { return At(m, component.EtcdClientURL) }

// At returns the member with this client URL, reached with this node's credentials.
func At(m *machine.Machine, url string) (machine.Etcd, error) {
	ca, caErr := m.ReadFile(pkiDir + "/ca.crt")
	cert, certErr := m.ReadFile(pkiDir + "/healthcheck-client.crt")
	key, keyErr := m.ReadFile(pkiDir + "/healthcheck-client.key")
	if err := errors.Join(caErr, certErr, keyErr); err != nil {
		return nil, fmt.Errorf("reading this node's credentials for etcd: %w", err)
	}
	return m.Etcd(machine.EtcdAccess{URL: url, CA: ca, Cert: cert, Key: key}), nil
}
