package condition

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"k8s.io/client-go/rest"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/auth/pki"
)

const setClock = "set the clock right, and the node comes back by itself"

// ClockBehindRemedy is for a control plane whose certificates are not valid yet.
const ClockBehindRemedy = setClock + ". If it is right, run `hyperkube node configure --trust-clock`"

// probeClock compares the clock with the node's certificates, with its control plane's, and with the release's date.
func probeClock(ctx context.Context, s *Subject) Finding {
	now := s.Clock.Now()
	cas, others := pki.OutOfDate(s.Machine, s.Profile.ControlPlane, s.Node.EtcdDataDir != "", now)
	if all := slices.Concat(cas, others); len(all) > 0 {
		return failure(all[0].Against(now), s.clockRemedy(all[0].HasEnded(now)))
	}
	if s.Profile.Worker {
		ctx, cancel := context.WithTimeout(ctx, join.Glance)
		defer cancel()
		server := "https://" + s.Node.APIServer
		config := &rest.Config{Host: server, TLSClientConfig: rest.TLSClientConfig{CAData: []byte(s.Text(component.CAFile))}}
		_, err := s.Request(ctx, config, http.MethodGet, server+"/version")
		if fault := join.ClockFault(err, now); fault != "" {
			return failure(fault, setClock+". If it is right, see `hyperkube node status` on the control plane")
		}
	}
	if s.Slot != nil && now.Before(s.Slot.Release.Created) {
		return warning(fmt.Sprintf("the clock says %s, which is before this release's date, %s", pki.Stamp(now), pki.Stamp(s.Slot.Release.Created)),
			"set the clock right; the node then renews its certificates by itself")
	}
	return Finding{}
}

func (s *Subject) clockRemedy(hasEnded bool) string {
	switch {
	case s.Profile.ByKubeadm && s.Profile.ControlPlane:
		return "set the clock right. If it is, run `kubeadm certs renew all`"
	case s.Profile.ByKubeadm:
		return "set the clock right. If it is, run `hyperkube node reset` and join again"
	case s.Profile.Worker:
		return setClock + ". If it is right, a control plane renews the certificate; `hyperkube node configure` says why none has"
	case hasEnded:
		return setClock + ". If it is right, set-up renews the certificate; `hyperkube node configure` says why it has not"
	}
	return ClockBehindRemedy
}
