package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/auth/kubeadm"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/balancer"
	"hyperpack/internal/node/state"
)

var workerKubeconfigs = []string{component.KubeletKubeconfig, component.ProxyKubeconfig}

// credentials is what the node holds, and what its control plane says of it.
type credentials struct {
	found    pki.Found
	ca       string
	hasCAKey bool
	// texts holds a worker's kubeconfigs, and kubeadm's configuration.
	texts map[string]string
	// rebuilt holds what a joined worker has lost. texts and ca have it too.
	rebuilt map[string]string
	joined  bool
	worker  join.Worker
	// renewal is set for a worker whose credentials are out of date.
	renewal *join.RenewOutOfDate
	// offer or offerErr is the answer to a worker that has not joined yet.
	offer    *join.Offer
	offerErr error
	// apiVersion is what a joined worker's API server runs, or "".
	apiVersion string
	// kubeletPair is the kubelet's certificate and key. otherCluster says that kube-env has another cluster's address.
	kubeletPair  string
	otherCluster bool
}

func (w *want) kubeadm() kubeadm.Config {
	return kubeadm.Config{Release: w.Slot.Release, Plan: w.Plan, CgroupDriver: w.Plan.CgroupDriver}
}

// learnsFromCluster reports whether new credentials may give the node its cluster's settings, or its key for Secrets.
func (w *want) learnsFromCluster() bool {
	return !w.Plan.KnowsCluster || w.Env.ControlPlane && w.Env.JoinToken != ""
}

func (w *want) apiServerURL() string { return "https://" + w.Plan.APIServer() }

func (w *want) joiningAs(m *machine.Machine) join.Worker {
	return join.Worker{Name: w.Node.Name, Version: w.Node.Kubernetes, IP: w.Plan.Settings.NodeIP, MachineID: strings.TrimSpace(m.Text("/etc/machine-id"))}
}

func observeCredentials(ctx context.Context, m *machine.Machine, w *want) (credentials, error) {
	seen := credentials{
		found: pki.Inspect(m), ca: m.Text(component.CAFile), hasCAKey: m.Exists(component.PKIDir + "/ca.key"),
		texts: map[string]string{}, joined: join.Joined(m, w.Node.Name), worker: w.joiningAs(m),
	}
	for _, path := range append([]string{kubeadm.ConfigFile}, workerKubeconfigs...) {
		seen.texts[path] = m.Text(path)
	}
	if w.Node.ControlPlane {
		return seen, nil
	}
	if w.Before != nil && !w.Before.ControlPlane && !w.Profile.ByKubeadm {
		var err error
		if seen.rebuilt, err = join.Rebuild(m, w.Node.Name, w.apiEndpoint()); err != nil {
			return seen, err
		}
		seen.renewal = observeRenewal(m, w)
		maps.Copy(seen.texts, seen.rebuilt)
		seen.ca, seen.joined = cmp.Or(seen.ca, seen.rebuilt[component.CAFile]), seen.joined || len(seen.rebuilt) > 0
	}
	ctx, cancel := context.WithTimeout(ctx, join.Glance)
	defer cancel()
	seen.kubeletPair = m.Text(pki.KubeletCertificate)
	seen.otherCluster = seen.joined && w.Before != nil && w.Before.APIServer != w.Plan.APIServer() &&
		balancer.HasDifferentCA(ctx, m, w.Plan.APIServer())
	if token, err := join.Parse(w.Env.JoinToken); err == nil && !seen.joined && !w.Profile.ByKubeadm && w.kind != repair {
		seen.offer, seen.offerErr = join.Fetch(ctx, m, w.apiServerURL(), token, w.Node.Name)
	} else if w.Before != nil && w.Before.Kubernetes != w.Node.Kubernetes {
		_ = kube.As(m, component.KubeletKubeconfig, func(client *kube.Client) (err error) {
			seen.apiVersion, err = client.Version(ctx)
			return err
		})
	}
	return seen, nil
}

// planCredentials makes or renews a control plane's credentials, joins a worker, or prepares for kubeadm.
func planCredentials(w *want, seen credentials) (actions []machine.Action, err error) {
	if err := state.CheckSkew(seen.apiVersion, w.Node.Kubernetes); err != nil {
		return nil, err
	}
	var token *join.Token
	if parsed, err := join.Parse(w.Env.JoinToken); err == nil {
		token = &parsed
	}
	switch {
	case w.Rotation.Pending != nil && !w.waited():
		// A dry run has not written the rotation's files, and a power cut may have left only some.
	case w.Profile.ByKubeadm:
		actions, err = planKubeadmConfig(w, seen, token)
	case !w.Node.ControlPlane:
		actions, err = planJoin(w, seen, token)
	case w.joinsEtcd() && w.willWrite(component.CAFile):
		// A dry run has not fetched the CAs, from which all else is made.
	case token != nil && token.Key != "" && !token.IsFrom(seen.ca+w.Rotation.FormerCAs):
		err = errOtherCluster
	case token != nil && !token.IsFrom(seen.ca+w.Rotation.FormerCAs):
		err = errors.New("KUBERNETES_MASTER is true, which makes a cluster of its own, " +
			"but KUBE_JOIN_TOKEN is a worker's token for another one; " +
			"to join as a worker remove KUBERNETES_MASTER, for a new cluster remove the token, " +
			"and for another control plane use `hyperkube node token --control-plane`")
	default:
		actions, err = seen.found.Plan(w.kubeadm(), w.Now)
	}
	return owningTheirFiles(actions), err
}

func planJoin(w *want, seen credentials, token *join.Token) (actions []machine.Action, err error) {
	switch {
	case seen.joined && token != nil && !token.IsFrom(seen.ca+w.Rotation.FormerCAs):
		return nil, errors.New("KUBE_JOIN_TOKEN is from another cluster than the one this node has joined; " +
			"to move it there, run `hyperkube node reset` first")
	case seen.renewal != nil && seen.offer == nil:
		// A token that the cluster still takes comes first, since it also serves a node that was deleted.
		return planRenewal(*seen.renewal), nil
	case seen.joined:
		return planJoined(w, seen)
	case w.kind == repair:
		// A join stops the kubelet, which would stay stopped if the join failed.
		return nil, errors.New("this worker has no valid certificate; " +
			"put a new token from `hyperkube node token` in KUBE_JOIN_TOKEN, and run `hyperkube node configure`")
	case token == nil:
		return nil, errors.New("a worker needs KUBE_JOIN_TOKEN until it has joined; " +
			"get one from `hyperkube node token` on the control-plane node")
	case seen.hasCAKey:
		return nil, errors.New("this machine holds a cluster's CA key, which joining would orphan; " +
			"set KUBERNETES_MASTER to true, or run `hyperkube node reset` first")
	}
	if err = seen.offerErr; err == nil {
		err = seen.worker.Judge(seen.offer)
	}
	if machine.IsPermanent(err) {
		return nil, fmt.Errorf("joining %s: %w", w.apiServerURL(), err)
	}
	return []machine.Action{join.Join{Worker: seen.worker, Server: w.apiServerURL(), Via: w.apiEndpoint(), Token: *token, Limit: w.Timeout}}, nil
}

// planKubeadmConfig writes what `kubeadm join` needs if there is a token, else what `kubeadm init` does.
func planKubeadmConfig(w *want, seen credentials, token *join.Token) (actions []machine.Action, err error) {
	var data []byte
	var warnings []string
	switch {
	case token == nil:
		data, warnings, err = w.kubeadm().ForInit()
	case w.Env.APIServerHost == "":
		err = errors.New("KUBE_JOIN_TOKEN needs KUBERNETES_MASTER_NAME, the API server's host or host:port")
	default:
		data, err = w.kubeadm().ForJoin(token.Bootstrap(), token.CAHash)
	}
	for _, warning := range warnings {
		actions = append(actions, machine.Warning(warning))
	}
	if string(data) != seen.texts[kubeadm.ConfigFile] {
		actions = append(actions, machine.WriteFile{Path: kubeadm.ConfigFile, Data: string(data), Mode: 0o600})
	}
	return actions, err
}
