package pki

import (
	"context"
	"fmt"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/kubeadm"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// The administrator of a cluster. Unlike system:masters, its rights can be taken away.
const (
	AdminUser  = "kubernetes-admin"
	AdminGroup = "kubeadm:cluster-admins"
)

// User is whom a kubeconfig is for. A zero Life is kubeadm's year.
type User struct {
	Name   string
	Groups []string
	Life   time.Duration
}

// Issue returns a kubeconfig with a new certificate, signed by this node's CA.
func (u User) Issue(ctx context.Context, m *machine.Machine, config kubeadm.Config, server string) ([]byte, error) {
	phases, err := config.ForPhases(m.Path(component.PKIDir))
	if err != nil {
		return nil, err
	}
	arguments := []string{"kubeconfig", "user", "--client-name=" + u.Name}
	for _, group := range u.Groups {
		arguments = append(arguments, "--org="+group)
	}
	if u.Life != 0 {
		arguments = append(arguments, "--validity-period="+u.Life.String())
	}
	made, err := kubeadm.Run(ctx, m, phases, arguments...)
	if err != nil {
		return nil, err
	}
	return u.pointed(m, made, server)
}

// pointed returns a kubeconfig with the certificate of this one, for the server and this node's CA.
func (u User) pointed(m *machine.Machine, kubeconfig, server string) ([]byte, error) {
	have, err := kube.DecodeKubeconfig([]byte(kubeconfig))
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig for %s: %w", u.Name, err)
	}
	ca, err := m.ReadFile(component.CAFile)
	if err != nil {
		return nil, err
	}
	return kube.Kubeconfig{Server: server, CA: ca, User: u.Name, Cert: have.Cert, Key: have.Key}.Encode()
}
