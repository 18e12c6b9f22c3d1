package setup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

type downloadCertsSeen struct {
	ca               string
	hasKeys, hasData bool
	joiner           joiner
	// err is what the cluster says, if it refuses or is out of reach.
	err error
}

func (w *want) joinsEtcd() bool { return w.Member != nil && w.Member.Stage == state.Joining }

func observeDownloadCerts(ctx context.Context, m *machine.Machine, w *want) (seen downloadCertsSeen, err error) {
	asked, dataDir := desired.Cluster(m, w.Plan)
	seen.ca, seen.hasData = m.Text(component.CAFile), m.Exists(etcd.Member(dataDir))
	if !w.joinsEtcd() {
		return seen, nil
	}
	seen.hasKeys = etcd.HasPeers(m) && m.Exists(component.PKIDir+"/ca.key")
	token, _ := join.Parse(w.Env.JoinToken)
	seen.joiner = joiner{
		Worker: w.joiningAs(m), server: desired.NamedServer(w.Env),
		host: w.Env.APIServerHost, token: token, etcdPrefix: asked.EtcdPrefix, flags: w.Env.Args[component.APIServer],
	}
	if !seen.hasKeys && token.Key != "" && w.Env.APIServerHost != "" {
		ctx, cancel := context.WithTimeout(ctx, join.Glance)
		defer cancel()
		_, seen.err = seen.joiner.fetch(ctx, m)
	}
	return seen, nil
}

// planDownloadCerts gets a joining control plane its cluster's CAs and keys.
func planDownloadCerts(w *want, seen downloadCertsSeen) ([]machine.Action, error) {
	token, _ := join.Parse(w.Env.JoinToken)
	switch {
	case w.Member != nil && w.Member.Stage == state.Left:
		return nil, errors.New("this control plane has left its cluster; finish that with `hyperkube node reset`")
	case token.Key != "" && w.Profile.ByKubeadm:
		return nil, errors.New("KUBE_JOIN_TOKEN is from `hyperkube node token --control-plane`, " +
			"which is not for KUBE_MODE kubeadm; set it to pods or units")
	case token.Key != "" && !w.Node.ControlPlane:
		return nil, errors.New("KUBE_JOIN_TOKEN is a control plane's, and opens the cluster's keys; " +
			"set KUBERNETES_MASTER to true, or get a worker's from `hyperkube node token`")
	case token.Key != "" && w.Member == nil && seen.ca == "", w.joinsEtcd() && w.Member.ID == 0 && seen.hasData:
		return nil, fmt.Errorf("a joining control plane starts with an empty etcd; move %s away", etcd.Member(w.Node.EtcdDataDir))
	case !w.joinsEtcd():
		return nil, nil
	case seen.ca != "" && token.ID != "" && !token.IsFrom(seen.ca+w.Rotation.FormerCAs):
		return nil, errOtherCluster
	case seen.hasKeys:
		return nil, nil
	case token.Key == "":
		return nil, errors.New("this control plane needs KUBE_JOIN_TOKEN until it has joined; " +
			"get one from `hyperkube node token --control-plane`")
	case w.Env.APIServerHost == "":
		return nil, errors.New("KUBE_JOIN_TOKEN needs KUBERNETES_MASTER_NAME, the host or host:port of a control plane that runs")
	case machine.IsPermanent(seen.err):
		return nil, fmt.Errorf("joining %s: %w", seen.joiner.server, seen.err)
	}
	return owningTheirFiles([]machine.Action{fetchKeys{seen.joiner, *w.Member, w.Timeout}}), nil
}

var errOtherCluster = errors.New("KUBE_JOIN_TOKEN is from another cluster than the one whose keys this machine holds; " +
	"to move it there, run `hyperkube node reset` first, which deletes its data")

// joiner is a machine that joins as a control plane.
type joiner struct {
	join.Worker
	// server is the URL of KUBERNETES_MASTER_NAME, and host its host.
	server, host string
	token        join.Token
	etcdPrefix   string
	flags        flaglist.List
}

func (a joiner) fetch(ctx context.Context, m *machine.Machine) (*join.Download, error) {
	download, err := join.FetchKeys(ctx, m, a.server, a.token, a.Name)
	if err != nil {
		return nil, err
	}
	return download, a.check(download)
}

// check refuses a cluster whose data this node's API server would read otherwise than the others do.
func (a joiner) check(download *join.Download) error {
	var refusal error
	steps, _ := state.MinorSteps(download.Version, a.Version)
	switch {
	case steps != 0:
		refusal = fmt.Errorf("the cluster runs Kubernetes %s, and this release is %s; "+
			"install the cluster's release here", download.Version, a.Version)
	case download.Keys.EtcdPrefix != a.etcdPrefix:
		refusal = fmt.Errorf("the cluster keeps its data below %s; add --etcd-prefix=%[1]s to KUBE_APISERVER_ARGS", download.Keys.EtcdPrefix)
	case slices.Contains(download.Keys.APIServerFlags, render.EncryptionFlag) && !a.flags.Has(render.EncryptionFlag):
		refusal = fmt.Errorf("the cluster's API server has a --%s of its own; "+
			"copy that file here, and add the flag to KUBE_APISERVER_ARGS", render.EncryptionFlag)
	default:
		return a.Judge(&download.Offer)
	}
	return machine.Permanent(refusal)
}

type fetchKeys struct {
	joiner
	membership state.Membership
	limit      time.Duration
}

func (a fetchKeys) String() string {
	return fmt.Sprintf("fetch the cluster's keys from %s with token %s\nwrite %s", a.server, a.token.ID, strings.Join(a.Writes(), "\nwrite "))
}

func (fetchKeys) Writes() []string { return join.SharedPaths() }

func (a fetchKeys) Do(ctx context.Context, m *machine.Machine) error {
	m.Notef("joining %s as a control plane, with token %s", a.server, a.token.ID)
	var download *join.Download
	err := m.Poll(ctx, a.limit, func(ctx context.Context) (err error) {
		if download, err = a.fetch(ctx, m); err != nil {
			return err
		}
		return join.AllowNode(ctx, m, a.server, a.token, a.Name)
	})
	if err != nil {
		return fmt.Errorf("joining %s: %w", a.server, err)
	}
	if lacking := slices.DeleteFunc(download.Keys.APIServerFlags, a.flags.Has); len(lacking) > 0 {
		m.Notef("warning: the other control plane has --%s in KUBE_APISERVER_ARGS, and this one does not", strings.Join(lacking, ", --"))
	}
	a.membership.Peers = slices.Sorted(maps.Values(download.Keys.Members))
	for name, url := range download.Keys.Members {
		if strings.EqualFold(a.host, name) || strings.HasPrefix(url, "https://"+net.JoinHostPort(a.host, "")) {
			a.membership.Entry = a.host
		}
	}
	if a.membership.Entry == "" {
		// It may be a member that has joined since the token was made.
		a.membership.Peers = append(a.membership.Peers, "https://"+net.JoinHostPort(a.host, "2379"))
	}
	// The records come first: keys without them would make a cluster of their own.
	if err := a.membership.Write(m); err != nil {
		return err
	}
	if err := (state.Settings{Cluster: *download.Settings}).Write(m); err != nil {
		return err
	}
	return m.Apply(ctx, download.Keys.Install()...)
}
