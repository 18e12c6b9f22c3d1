package setup

import (
	"hyperpack/internal/node/condition"
	"hyperpack/internal/node/desired"
)

// row is a phase, and when the driver runs it.
type row struct {
	phase
	// RunIf selects the nodes that need the phase. Nil selects all.
	RunIf func(desired.Profile) bool
	// Skip names the kinds of run that leave the phase out.
	Skip runKind
	// Rerender reports whether the phase may have learned something that changes the plan.
	Rerender func(*want) bool
	// Migration marks a phase that a lone control plane stops running once it has found nothing to do.
	Migration bool
	// AfterVerdict marks a phase that says that the node works. A repair runs it only if set-up has come that far.
	AfterVerdict bool
	// Shared marks a phase whose objects every control plane writes. Among several, a repair runs it only when
	// an object is missing, or two releases would undo each other's work.
	Shared    bool
	HeadStart headStartRole
}

// runKind says who started set-up. It is zero for an operator, an installer or a boot.
type runKind uint8

const (
	// repair is the reconciler's run, from the applied kube-env.
	repair runKind = 1 << iota
	// afterKubeadm is the run that follows `kubeadm init` or `kubeadm join`.
	afterKubeadm
	// resume finishes an interrupted install, from the applied kube-env.
	resume
)

// hostPhases need the node's lock. A dry run finds each of their refusals before any change.
func hostPhases() []row {
	return []row{
		{phase: newPhase("restore", observeRestore, planRestore)},
		{phase: newPhase("admit", observeHistory, planAdmission), HeadStart: runsFirst},
		{phase: newPhase("time service", observeTimeService, planTimeService), Skip: repair},
		{phase: newPhase("preflight", observePreflight, planPreflight), Skip: repair, HeadStart: canWait},
		{phase: newPhase("pod security", observePodSecurity, planPodSecurity), Skip: repair | resume, HeadStart: canWait},
		{phase: newPhase("values", observeValues, planValues), Skip: repair | resume, HeadStart: canWait},
		{phase: newPhase("kube-env", observeKubeEnv, planKubeEnv), Skip: repair | resume},
		{phase: newPhase("applied", observeApplied, planApplied), Skip: repair, HeadStart: runsFirst},
		{phase: newPhase("address", observeAddress, planAddress), HeadStart: canWait},
		{phase: newPhase("privacy", observeExposed, planPrivacy), Skip: repair},
		{phase: newPhase("bundled runtime", observeBundled, planBundled), RunIf: func(p desired.Profile) bool { return p.BundledRuntime }},
		{phase: newPhase("snapshot", observeSnapshot, planSnapshot), Skip: repair, HeadStart: canWait},
		{phase: newPhase("received", observeReceived, planReceived), Skip: repair},
		// Only a running runtime can tell its cgroup driver.
		{phase: newPhase("runtime", observeRuntime, planRuntime), Rerender: func(*want) bool { return true }},
		// A repair does not join, so the reconciler starts a whole run for this.
		{phase: newPhase("damaged etcd", observeDamage, planDamage), Skip: repair, Rerender: func(w *want) bool { return w.Member != nil }},
		{phase: newPhase("download certificates", observeDownloadCerts, planDownloadCerts), Rerender: (*want).joinsEtcd},
		{phase: newPhase("new keys", observeRotation, planNewKeys), Rerender: (*want).rotates},
		{phase: newPhase("clock", observeDates, planDates), RunIf: func(p desired.Profile) bool { return !p.ByKubeadm }},
		{phase: newPhase("credentials", observeCredentials, planCredentials), Rerender: (*want).learnsFromCluster},
		{phase: newPhase("signing CA", observeSigningCA, planSigningCA), RunIf: func(p desired.Profile) bool { return p.OwnsPKI }},
		{phase: newPhase("secrets key", observeKey, planKey)},
		{phase: newPhase("ranges", observeRanges, planRanges)},
		{phase: newPhase("settings", observeSettings, planSettings), HeadStart: canWait},
		{phase: newPhase("backups", observeBackups, planBackups)},
		{phase: newPhase("files", observeReleaseFiles, planReleaseFiles), HeadStart: runsFirst},
		{phase: newPhase("kernel", observeKernel, planKernel)},
		{phase: newPhase("move runtime", observeMove, planMove), Skip: repair},
		{phase: newPhase("learner", observeNothing, planLearner), Rerender: (*want).joinsEtcd},
		{phase: newPhase("servers", observeServers, planServers), HeadStart: startsServers},
		{phase: newPhase("retire images", observeRetired, planRetired), Skip: repair},
	}
}

// clusterPhases need a running cluster. They hold no lock, so that the watchdog can restart what they wait for.
func clusterPhases() []row {
	return []row{
		// The Node is the only sign that kubeadm's API server is up.
		{phase: newPhase("node", observeNothing, planNode), RunIf: func(p desired.Profile) bool { return p.ByKubeadm }},
		{phase: newPhase("kubectl", observeKubectl, planKubectl), RunIf: onControlPlane},
		{phase: newPhase("quorum", observeNothing, planQuorum)},
		{phase: newPhase("etcd writable", observeNothing, planEtcdWritable), RunIf: func(p desired.Profile) bool { return p.OwnsEtcd }},
		{phase: newPhase("api", observeNothing, planAPI), RunIf: ownsClusterObjects},
		{phase: newPhase("API endpoint", observeEndpoint, planEndpoint), Rerender: func(w *want) bool { return w.lostEndpoint().IsValid() }},
		{phase: newPhase("guard", observeGuard, planGuard)},
		{phase: amongPeers(newPhase("built-ins", observeBuiltins, planBuiltins)), Shared: true},
		{phase: newPhase("volumes", observeVolumes, planVolumes), RunIf: onControlPlane, Skip: repair, Migration: true},
		{phase: newPhase("cluster", observeCluster, planCluster), RunIf: ownsClusterObjects, Shared: true},
		// It records that "built-ins" and "cluster" have applied an edit, so it is left out with them.
		{phase: newPhase("cluster keys", observeNothing, planClusterKeys), Shared: true},
		{phase: newPhase("node", observeNothing, planNode)},
		// It restarts servers, which would break a kubeadm that is still at work.
		{phase: newPhase("kubeadm's pods", observeKubeadmPods, planKubeadmPods), RunIf: func(p desired.Profile) bool { return p.ByKubeadm && p.ControlPlane }, Skip: repair | afterKubeadm},
		{phase: newPhase("rights", observeRights, planRights), RunIf: onControlPlane, Skip: repair, Migration: true},
		{phase: newPhase("API names", observeAPINames, planAPINames), RunIf: onControlPlane},
		{phase: newPhase("proxy rights", observeProxyRights, planProxyRights), Skip: repair},
		{phase: newPhase("network", observeNetwork, planNetwork)},
		{phase: newPhase("file modes", observeFileModes, planFileModes)},
		{phase: newPhase("pods", observePods, planPods)},
		{phase: newPhase("renewed CA", observeClockRecord, planRenewedCA)},
		{phase: newPhase("offer", observeOffers, planOffers)},
		{phase: newPhase("dns", observeKubeadmDNS, planDNS), Skip: repair},
		// It would undo an operator's edit of an add-on's object.
		{phase: newPhase("add-ons", observeAddons, planAddons), Skip: repair},
		{phase: newPhase("secrets", observeSecrets, planSecrets)},
		// It succeeds only on a node that can run a pod.
		{phase: awaitPhase("verdict", condition.Started), Skip: repair | afterKubeadm},
		{phase: newPhase("serving certificate", observeNode, planServing), AfterVerdict: true},
		// It succeeds when a pod here would find what the built-ins promise.
		{phase: awaitPhase("service", condition.Ready), Skip: repair | afterKubeadm},
		{phase: newPhase("product labels", observeNode, planProductLabels), AfterVerdict: true},
		{phase: newPhase("label", observeLabels, planLabels), AfterVerdict: true},
		{phase: newPhase("charts annotation", observeNode, planChartsAnnotation), AfterVerdict: true},
		{phase: newPhase("rotation", observeRotation, planRotationDone)},
		// The monitor's own loop keeps the product, and finishes what a resumed install leaves.
		{phase: newPhase("product", observeProduct, planProduct), RunIf: onControlPlane, Skip: repair | resume},
	}
}

func onControlPlane(p desired.Profile) bool     { return p.ControlPlane }
func ownsClusterObjects(p desired.Profile) bool { return p.OwnsClusterObjects }
