package setup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/condition"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

const (
	// timeServiceWait is short, since at a site with no network the service never gets an answer.
	timeServiceWait = 30 * time.Second
	// smallStep is how far the clock may go back and be believed. If it is wrong, what is made by it is still good afterwards.
	smallStep = 30 * 24 * time.Hour
)

// observeTimeService returns the unit that has yet to set the clock of a new node, or "".
func observeTimeService(ctx context.Context, m *machine.Machine, w *want) (string, error) {
	if w.Before != nil || w.dryRun {
		return "", nil
	}
	if service := m.TimeService(ctx); !m.ClockIsSynchronized(ctx, service) {
		return service, nil
	}
	return "", nil
}

// planTimeService has a first set-up wait a little, since every certificate is dated by the clock.
func planTimeService(_ *want, service string) ([]machine.Action, error) {
	if service == "" {
		return nil, nil
	}
	return []machine.Action{machine.Step("", func(ctx context.Context, m *machine.Machine) error {
		m.Notef("waiting up to %s for %s to set the clock", timeServiceWait, service)
		if m.Poll(ctx, timeServiceWait, func(ctx context.Context) error {
			if !m.ClockIsSynchronized(ctx, service) {
				return errors.New("it is not set")
			}
			return nil
		}) != nil {
			m.Notef("warning: %s has not set the clock; going on at %s", service, pki.Stamp(m.Clock.Now()))
		}
		return context.Cause(ctx)
	})}, nil
}

// dates is how the node's certificates stand against its clock.
type dates struct {
	record state.Clock
	// cas and others are out of date. So are the files in kubelets, which the kubelet asks for again once they are gone.
	cas, others []pki.Dated
	kubelets    []string
	// ca is the cluster's, and renewals holds by path how each CA that is due gets a new certificate.
	ca       pki.Dated
	renewals map[string]machine.Action
	// synchronized is asked only if a certificate is far ahead.
	synchronized bool
}

func observeDates(ctx context.Context, m *machine.Machine, w *want) (seen dates, err error) {
	if w.Before == nil {
		return seen, nil
	}
	if seen.record, err = state.ClockFile.Read(m); err != nil {
		return seen, err
	}
	seen.cas, seen.others = pki.OutOfDate(m, w.Profile.ControlPlane, w.Profile.OwnsEtcd, w.Now)
	seen.renewals = map[string]machine.Action{}
	for file, cert := range pki.CAs(m) {
		ca := pki.Dated{Path: file, Certificate: cert}
		if file == component.CAFile {
			seen.ca = ca
		}
		if ca.IsDue(w.Now) {
			if renew := renewCA(ctx, m, w, ca); renew != nil {
				seen.renewals[file] = renew
			}
		}
	}
	for _, file := range []string{pki.KubeletServingCertificate, pki.KubeletCertificate} {
		cert, err := pki.LoadPair(m.Path(file), m.Path(file))
		d := pki.Dated{Certificate: cert}
		// A worker that is behind its cluster would only get another that is not valid yet. Its renewal replaces both.
		if err == nil && d.IsOutOfDate(w.Now) && (w.Profile.ControlPlane || d.HasEnded(w.Now) && len(seen.cas)+len(seen.others) == 0) {
			seen.kubelets = append(seen.kubelets, file)
		}
	}
	if _, ahead := seen.farAhead(w.Now); ahead {
		seen.synchronized = m.ClockIsSynchronized(ctx, m.TimeService(ctx))
	}
	return seen, nil
}

// renewCA returns nil if the node has no way to.
func renewCA(ctx context.Context, m *machine.Machine, w *want, ca pki.Dated) machine.Action {
	if w.Profile.ControlPlane {
		return pki.RenewCA(m, ca, w.Now)
	} else if ca.Path != component.CAFile {
		return nil
	}
	if renewed := join.RenewedCA(ctx, m, w.apiEndpoint(), ca); renewed != nil {
		return renewed
	}
	return nil
}

// farAhead returns a certificate that begins so far ahead that either this clock is wrong, or the one that dated it was.
func (seen dates) farAhead(now time.Time) (pki.Dated, bool) {
	for _, d := range slices.Concat(seen.cas, seen.others) {
		jumpIsUndone := !now.Before(seen.record.JumpedFrom) && d.NotBefore.Before(seen.record.JumpedTo.Add(smallStep))
		if d.NotBefore.Sub(now) > smallStep && !jumpIsUndone {
			return d, true
		}
	}
	return pki.Dated{}, false
}

// refusal is for a control plane. A worker's cluster judges its clock.
func (seen dates) refusal(w *want) error {
	// The next phase would replace the certificates with ones that have ended once the clock is right.
	if d, ahead := seen.farAhead(w.Now); ahead && !seen.synchronized && !w.TrustClock {
		return fmt.Errorf("%s; %s", d.Against(w.Now), condition.ClockBehindRemedy)
	}
	for _, ca := range seen.cas {
		if seen.renewals[ca.Path] == nil && ca.Path != component.PKIDir+"/front-proxy-ca.crt" {
			return fmt.Errorf("%s; set the clock right. If it is, put a new certificate for that CA's key there, "+
				"since this node cannot sign one", ca.Against(w.Now))
		}
	}
	return nil
}

// planDates renews the CAs, and drops those of the kubelet's certificates that are out of date. The next phase does the rest.
func planDates(w *want, seen dates) (actions []machine.Action, err error) {
	record := seen.record
	if w.Profile.ControlPlane {
		if err := seen.refusal(w); err != nil {
			return nil, err
		}
		// The time before the release was built is none to return to.
		if i := slices.IndexFunc(seen.others, func(d pki.Dated) bool { return d.HasEnded(w.Now) }); i >= 0 &&
			seen.others[i].NotAfter.After(w.Slot.Release.Created) && !seen.others[i].NotBefore.Equal(record.JumpedFrom) {
			record.JumpedFrom, record.JumpedTo = seen.others[i].NotBefore, w.Now
		}
	}
	renewed := seen.renewals[component.CAFile] != nil
	if renewed || !w.Profile.ControlPlane && len(seen.cas) > 0 {
		record.OldCAFrom, record.OldCAUntil, record.Publish = seen.ca.NotBefore.UTC(), seen.ca.NotAfter.UTC(), w.Profile.ControlPlane
	}
	if record != seen.record {
		actions = append(actions, own{Files: []string{state.ClockFile.Path}}, state.ClockFile.Set(record))
	}
	if renewed || len(seen.kubelets) > 0 {
		actions = append(actions, own{Restart: []string{component.Kubelet}})
	}
	for _, file := range slices.Sorted(maps.Keys(seen.renewals)) {
		actions = append(actions, seen.renewals[file])
	}
	for _, file := range seen.kubelets {
		actions = append(actions, machine.RemoveFile{Path: file})
	}
	return actions, nil
}

// observeRenewal returns the renewal that a worker needs and can ask for, or nil.
func observeRenewal(m *machine.Machine, w *want) *join.RenewOutOfDate {
	if cas, others := pki.OutOfDate(m, false, false, w.Now); len(cas)+len(others) == 0 || !join.CanRenew(m, w.Node.Name) {
		return nil
	}
	return &join.RenewOutOfDate{
		Name: w.Node.Name, Servers: join.RenewalServers(m, w.Plan.APIServer()), Via: w.apiEndpoint(), Limit: w.Timeout,
	}
}

// planRenewal also restarts the kubelet, which does not read its certificate again.
func planRenewal(renew join.RenewOutOfDate) []machine.Action {
	return []machine.Action{own{Restart: []string{component.Kubelet}}, renew}
}
