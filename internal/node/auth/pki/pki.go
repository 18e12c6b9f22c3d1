// Package pki decides which of a control-plane node's certificates and kubeconfigs are missing or
// about to expire, and has kubeadm make those.
package pki

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/kubeadm"
	"hyperpack/internal/node/machine"
)

// Plan returns what leaves the node with every credential of a control plane. It never replaces a CA.
func (f Found) Plan(config kubeadm.Config, now time.Time) (actions []machine.Action, err error) {
	_, ofEtcd := config.Plan.Server(component.Etcd)
	good, reasons, err := f.survey(requiredNames(config.Plan), ofEtcd, now)
	if err != nil {
		return nil, err
	}
	certificates := makeCertificates{config: config, keep: good}
	if reasons["sa"] != "" {
		certificates.names = slices.Clone(serviceAccountFiles)
	}
	for _, p := range pairs {
		if reason := reasons[p.name]; reason != "" {
			certificates.names = append(certificates.names, p.files()...)
			actions = append(actions, renewing(p.path(), reason)...)
		}
	}
	if len(reasons) > 0 {
		actions = append(actions, machine.Writing(certificates.do, certificates.paths()...))
	}

	apiServer, _ := config.Plan.Server(component.APIServer)
	for _, id := range identities(config.Plan.Settings.NodeName) {
		// On loopback, the node's own components need neither DNS nor a fixed address.
		write := writeKubeconfig{config: config, identity: id, server: apiServer.Health.URL("")}
		if id.path == component.AdminKubeconfig {
			write.server = "https://" + config.Plan.APIServer()
		}
		have := f.credentials[id.path]
		reason := have.unfit(now)
		if reason == "" && (have.cert.Subject.CommonName != id.user || !bytes.Equal(have.kubeconfig.CA, f.ca)) {
			reason = "it is for another name or cluster"
		}
		if write.issue = reason != ""; write.issue || have.kubeconfig.Server != write.server || have.mode != 0o600 {
			actions = append(append(actions, renewing(id.path, reason)...), machine.Writing(write.do, id.path))
		}
	}
	return actions, nil
}

func renewing(path, reason string) []machine.Action {
	if reason == "" || reason == missing {
		return nil
	}
	return []machine.Action{machine.Note("renewing " + path + ": " + reason)}
}

// survey returns the files that are good, and why the other pairs must be made.
func (f Found) survey(names map[string][]string, ofEtcd bool, now time.Time) (good []string, reasons map[string]string, err error) {
	reasons = map[string]string{}
	for _, p := range pairs {
		if p.ofEtcd && !ofEtcd {
			continue
		}
		found := f.credentials[p.path()]
		loadErr := found.err
		var reason string
		switch {
		case p.ca == "" && !found.exists:
			reason = missing
		case p.ca == "" && loadErr != nil:
			return nil, nil, fmt.Errorf("the CA %s cannot be used: %w; "+
				"restore its .crt and .key from a backup, or start afresh with `hyperkube node reset`",
				filepath.Join(component.PKIDir, p.name), loadErr)
		case p.ca == "":
		case reasons[p.ca] != "" && loadErr == nil:
			return nil, nil, fmt.Errorf("%s.crt is gone, and a new one would cut off all who trust it; "+
				"restore it from a backup, or start afresh with `hyperkube node reset`",
				filepath.Join(component.PKIDir, p.ca))
		default:
			reason = found.unfit(now, names[p.name]...)
		}
		if reason == "" {
			good = append(good, p.files()...)
		} else {
			reasons[p.name] = reason
		}
	}
	if f.serviceAccountKey {
		return append(good, serviceAccountFiles...), reasons, nil
	}
	reasons["sa"] = missing
	return good, reasons, nil
}

// requiredNames returns the names and addresses that certificates must cover, by the name of their pair.
func requiredNames(plan *render.Plan) map[string][]string {
	names := map[string][]string{"apiserver": kubeadm.ServerNames(plan)}
	if plan.HasPeers {
		address := []string{plan.Settings.NodeIP.String()}
		names["etcd/server"], names["etcd/peer"] = address, append(kubeadm.FormerPeerNames(plan), address...)
	}
	return names
}
