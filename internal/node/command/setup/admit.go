package setup

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/etcdguard"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/auth/kubeadm"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

const afresh = "start afresh with `hyperkube node reset`"

// history is what the node and its cluster already are.
type history struct {
	// made is nil until this node holds a cluster, and recorded says that it was read from the record.
	made     *state.Cluster
	recorded bool
	// asked is what the plan would make a cluster with, and dataDir where its etcd would look.
	asked   state.Cluster
	dataDir string
	// hasData holds the folders, of the former and the new, in which etcd has data.
	hasData []string
	// named says that the node has credentials in its name.
	named bool
	// unlisted holds the files that an earlier release made, if it kept no list of them.
	unlisted []string
	disks    disks
}

func observeHistory(_ context.Context, m *machine.Machine, w *want) (seen history, err error) {
	if seen.disks, err = observeDisks(m, w); err != nil || w.Before == nil {
		return seen, err
	}
	if seen.made, err = desired.Made(m); err != nil {
		return seen, err
	}
	recorded, err := state.ReadCluster(m)
	if err != nil {
		return seen, err
	}
	seen.recorded, seen.named = recorded != nil, m.Exists(component.KubeletKubeconfig)
	seen.asked, seen.dataDir = desired.Cluster(m, w.Plan)
	for _, dir := range []string{w.Before.EtcdDataDir, seen.dataDir} {
		if dir != "" && m.Exists(path.Join(dir, "member")) {
			seen.hasData = append(seen.hasData, dir)
		}
	}
	owned, err := state.ReadOwned(m)
	if owned.Unlisted {
		files := append(pki.Unlisted(m, w.Before.ControlPlane, w.Before.EtcdDataDir != ""),
			component.BootstrapKubeconfig, kubeadm.ConfigFile)
		seen.unlisted = slices.DeleteFunc(files, func(file string) bool { return !m.Exists(file) })
	}
	return seen, err
}

// planAdmission refuses whatever would leave the node's cluster behind.
func planAdmission(w *want, seen history) (actions []machine.Action, err error) {
	settings, release := &w.Plan.Settings, w.Slot.Release
	if !release.Has(component.Kubeadm) && (settings.ControlPlane || w.Profile.ByKubeadm) {
		return nil, fmt.Errorf("this node needs kubeadm, which release %s lacks; add it to the spec's components", release.Tag)
	}
	if seen.disks.absent != nil {
		return nil, seen.disks.absent
	}
	if w.Before == nil {
		return seen.disks.record(), nil
	}
	if err := checkIdentity(w.Before, settings, seen.named); err != nil {
		return nil, err
	}
	if err := errors.Join(checkCluster(w, seen), checkData(w, seen)); err != nil {
		return nil, err
	}
	// The installer sets the record back only after its dry run of a rollback.
	if !w.Staged {
		if err := w.Before.Admits(release); err != nil {
			return nil, fmt.Errorf("the installed release does not fit: %w", err)
		}
	}
	// Both are read from files that this run may replace. Write owned.json last: a node without it is not yet migrated.
	if seen.made != nil && !seen.recorded && !w.Profile.ByKubeadm {
		actions = append(actions, machine.Step("record what the cluster was made with", func(_ context.Context, m *machine.Machine) error {
			return seen.made.Write(m)
		}))
	}
	if len(seen.unlisted) > 0 {
		actions = append(actions, own{Files: seen.unlisted})
	}
	return append(actions, seen.disks.record()...), nil
}

func checkIdentity(before *state.Node, settings *kubeenv.Env, named bool) error {
	was, now := desired.ProfileOf(before), desired.ProfileFor(settings)
	switch {
	case before.ControlPlane != settings.ControlPlane:
		return fmt.Errorf("this node was set up with KUBERNETES_MASTER: %t, and kube-env now says %t; undo that, or %s",
			before.ControlPlane, settings.ControlPlane, afresh)
	case was.ByKubeadm != now.ByKubeadm:
		return fmt.Errorf("KUBE_MODE cannot change from %s to %s; undo that, or %s", was.ModeName, now.ModeName, afresh)
	case named && before.Name != settings.NodeName:
		return fmt.Errorf("this node is %s to its cluster, and as %s it would leave its pods and volumes behind; "+
			"set HOSTNAME_OVERRIDE to %[1]s, or %[3]s", before.Name, settings.NodeName, afresh)
	}
	return nil
}

func checkCluster(w *want, seen history) error {
	if seen.made == nil {
		return nil
	}
	made, asked := seen.made, seen.asked
	var refusals []error
	refuse := func(what, key, was, now string) {
		refusals = append(refusals, fmt.Errorf("the cluster was made with %s %s, which cannot become %s; "+
			"set %s back (see kube-env, the spec's args and /etc/default), or %s, which deletes the cluster", what, was, now, key, afresh))
	}
	if !extends(asked.ServiceRanges, made.ServiceRanges) {
		refuse("the Service range", "SERVICE_CLUSTER_IP_RANGE or --service-cluster-ip-range", made.ServiceRanges, asked.ServiceRanges)
	}
	if !extends(asked.PodRanges, made.PodRanges) {
		refuse("the pod range", "CLUSTER_IP_RANGE or --cluster-cidr", made.PodRanges, asked.PodRanges)
	}
	if made.Domain != "" && asked.Domain != made.Domain {
		refuse("the domain", "DNS_DOMAIN or --cluster-domain", made.Domain, asked.Domain)
	}
	// There the datastore is in kubeadm's manifests, which set-up does not write.
	if w.Profile.ByKubeadm {
		return errors.Join(refusals...)
	}
	// Members come and go, so one in common makes it the same etcd.
	shared := slices.ContainsFunc(strings.Split(asked.EtcdServers, ","), func(url string) bool {
		return slices.Contains(strings.Split(made.EtcdServers, ","), url)
	})
	if !shared {
		describe := func(servers string) string {
			if servers == "" {
				return "on this node"
			}
			return "at " + servers
		}
		refuse("its data in the etcd", "ETCD_SERVERS or --etcd-servers", describe(made.EtcdServers), "the one "+describe(asked.EtcdServers))
		if made.EtcdServers != "" || asked.EtcdServers != "" {
			refusals = append(refusals, fmt.Errorf("if you have moved the data yourself, remove %s", state.ClusterFile.Path))
		}
	}
	if asked.EtcdPrefix != made.EtcdPrefix {
		refuse("its data below the key", "--etcd-prefix", made.EtcdPrefix, asked.EtcdPrefix)
	}
	return errors.Join(refusals...)
}

// extends reports whether the ranges are the former ones, or those and one of the other IP family,
// which is the one change that Kubernetes supports.
func extends(ranges, former string) bool {
	parse := func(text string) (prefixes []netip.Prefix) {
		for field := range strings.SplitSeq(text, ",") {
			if prefix, err := netip.ParsePrefix(strings.TrimSpace(field)); err == nil {
				prefixes = append(prefixes, prefix.Masked())
			}
		}
		return prefixes
	}
	now, was := parse(ranges), parse(former)
	return len(now) >= len(was) && slices.Equal(now[:len(was)], was)
}

// checkData keeps an empty etcd from starting in the place of one that has data.
func checkData(w *want, seen history) error {
	// After a restore on a new machine the record names the data, and no server yet.
	hadEtcd := w.Before.RunsEtcd() || w.Before.EtcdDataDir != ""
	if !hadEtcd || !w.Node.RunsEtcd() || slices.Contains(seen.hasData, seen.dataDir) {
		return nil
	}
	if len(seen.hasData) > 0 {
		return fmt.Errorf("ETCD_DATA_DIR is now %s, but the cluster's data is in %s; "+
			"stop the kubelet and etcd, and move its folder `member` over",
			seen.dataDir, seen.hasData[0])
	}
	// A member that is healing has set its data aside itself.
	if seen.made != nil && (w.Member == nil || w.Member.Aside == "") {
		return etcdguard.Gone(seen.dataDir)
	}
	return nil
}
