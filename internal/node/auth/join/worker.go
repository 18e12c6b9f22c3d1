package join

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Worker is a machine that asks to be a node.
type Worker struct {
	Name, Version string
	IP            netip.Addr
	MachineID     string
}

// Judge refuses an offer that the worker must not take.
func (w Worker) Judge(offer *Offer) error {
	if err := state.CheckSkew(offer.Version, w.Version); err != nil {
		return machine.Permanent(err)
	}
	// A machine that is down may be replaced under its name, as with kubeadm.
	if inUse := offer.ExistingNode != nil && kube.NotReady(offer.ExistingNode) == nil; !inUse {
		return nil
	}
	var addresses []string
	for _, address := range offer.ExistingNode.Status.Addresses {
		if address.Type != corev1.NodeHostName {
			addresses = append(addresses, address.Address)
		}
	}
	// Machines from one image may share an ID, and machines behind two routers an address.
	if slices.Contains(addresses, w.IP.String()) && offer.ExistingNode.Status.NodeInfo.MachineID == w.MachineID {
		return nil
	}
	return machine.Permanent(fmt.Errorf("the name %s belongs to another machine that is Ready, at %s, and this one is at %s; "+
		"give this one a HOSTNAME_OVERRIDE, or if the other is gone, run `kubectl delete node %[1]s`",
		w.Name, strings.Join(addresses, " and "), w.IP))
}

// Join is the action that gets a worker its credentials, in place of any earlier ones.
type Join struct {
	Worker
	// Server is asked for the credentials, and Via is the server that the kubeconfigs name.
	Server, Via string
	Token       Token
	// Limit is how long to wait for a control plane that is still starting.
	Limit time.Duration
}

func (a Join) String() string {
	return fmt.Sprintf("join %s with token %s\nwrite %s", a.Server, a.Token.ID, strings.Join(a.Writes(), "\nwrite "))
}

// Writes implements machine.Writer. The kubelet makes its own kubeconfig from the first.
func (Join) Writes() []string {
	return []string{component.BootstrapKubeconfig, component.KubeletKubeconfig, component.ProxyKubeconfig, component.CAFile}
}

// Do implements machine.Action.
func (a Join) Do(ctx context.Context, m *machine.Machine) error {
	m.Notef("joining %s with token %s", a.Server, a.Token.ID)
	var offer *Offer
	err := m.Poll(ctx, a.Limit, func(ctx context.Context) (err error) {
		if offer, err = Fetch(ctx, m, a.Server, a.Token, a.Name); err != nil {
			return err
		}
		return a.Judge(offer)
	})
	if err != nil {
		return fmt.Errorf("joining %s: %w", a.Server, err)
	}
	offer.Bootstrap.Server, offer.Proxy.Server = a.Via, a.Via
	bootstrap, err := offer.Bootstrap.Encode()
	if err != nil {
		return err
	}
	// An earlier run has done this, and its kubelet is bootstrapping or has finished.
	held, _ := kube.DecodeKubeconfig([]byte(m.Text(component.ProxyKubeconfig)))
	if m.Text(component.BootstrapKubeconfig) == string(bootstrap) && held.User == offer.Proxy.User || Joined(m, a.Name) {
		return nil
	}
	// A name is given only while no kubelet keeps its Node Ready.
	if err := m.Apply(ctx, machine.Systemctl{Verb: "stop", Units: []string{component.Kubelet + ".service"}}); err != nil {
		return err
	}
	if err := a.certify(ctx, m, offer); err != nil {
		return fmt.Errorf("joining %s: %w", a.Server, err)
	}
	proxy, err := offer.Proxy.Encode()
	if err != nil {
		return err
	}
	return m.Apply(ctx,
		machine.RemoveFile{Path: pki.KubeletCertificate},
		machine.RemoveFile{Path: component.KubeletKubeconfig},
		machine.WriteFile{Path: component.CAFile, Data: string(offer.Bootstrap.CA), Mode: 0o644},
		machine.WriteFile{Path: component.ProxyKubeconfig, Data: string(proxy), Mode: 0o600},
		machine.WriteFile{Path: component.BootstrapKubeconfig, Data: string(bootstrap), Mode: 0o600},
	)
}

// Joined reports whether this worker holds credentials for its name, and so needs no token.
func Joined(m *machine.Machine, nodeName string) bool {
	return hasCertificate(m, nodeName) &&
		m.Exists(component.KubeletKubeconfig) && m.Exists(component.ProxyKubeconfig) && m.Exists(component.CAFile)
}

func hasCertificate(m *machine.Machine, nodeName string) bool {
	cert, err := pki.LoadPair(m.Path(pki.KubeletCertificate), m.Path(pki.KubeletCertificate))
	return err == nil && cert.Subject.CommonName == nodeUser+nodeName && m.Clock.Now().Before(cert.NotAfter)
}

// Repoint returns the action, if one is needed, that makes a kubeconfig name this server.
func Repoint(path, text, server string) ([]machine.Action, error) {
	config, err := clientcmd.Load([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	moved := false
	for _, cluster := range config.Clusters {
		moved, cluster.Server = moved || cluster.Server != server, server
	}
	if !moved {
		return nil, nil
	}
	data, err := clientcmd.Write(*config)
	return []machine.Action{machine.WriteFile{Path: path, Data: string(data), Mode: 0o600}}, err
}

// IsFrom reports whether the token is from the cluster with this CA.
func (t Token) IsFrom(caPEM string) bool {
	_, ok := t.trusted([]byte(caPEM))
	return ok
}
