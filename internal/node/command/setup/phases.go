package setup

import "hyperpack/internal/node/desired"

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
		{phase: restorePhase()},
		{phase: admitPhase(), HeadStart: runsFirst},
		{phase: preflightPhase(), Skip: repair, HeadStart: canWait},
		{phase: valuesPhase(), Skip: repair | resume, HeadStart: canWait},
		{phase: kubeEnvPhase(), Skip: repair | resume},
		{phase: appliedPhase(), Skip: repair, HeadStart: runsFirst},
		{phase: privacyPhase(), Skip: repair},
		{phase: bundledPhase(), RunIf: func(p desired.Profile) bool { return p.BundledRuntime }},
		{phase: snapshotPhase(), Skip: repair, HeadStart: canWait},
		{phase: receivedPhase(), Skip: repair},
		// Only a running runtime can tell its cgroup driver.
		{phase: runtimePhase(), Rerender: func(*want) bool { return true }},
		{phase: downloadCertsPhase(), Rerender: (*want).joinsEtcd},
		{phase: credentialsPhase(), Rerender: (*want).learnsFromCluster},
		{phase: secretsKeyPhase()},
		{phase: rangesPhase()},
		{phase: settingsPhase(), HeadStart: canWait},
		{phase: backupsPhase()},
		{phase: releaseFilesPhase(), HeadStart: runsFirst},
		{phase: kernelPhase()},
		{phase: moveRuntimePhase(), Skip: repair},
		{phase: learnerPhase(), Rerender: (*want).joinsEtcd},
		{phase: serversPhase(), HeadStart: startsServers},
		{phase: retireImagesPhase(), Skip: repair},
	}
}

// clusterPhases need a running cluster. They hold no lock, so that the watchdog can restart what they wait for.
func clusterPhases() []row {
	return []row{
		// The Node is the only sign that kubeadm's API server is up.
		{phase: nodePhase(), RunIf: func(p desired.Profile) bool { return p.ByKubeadm }},
		{phase: kubectlPhase(), RunIf: onControlPlane},
		{phase: quorumPhase()},
		{phase: etcdWritablePhase(), RunIf: func(p desired.Profile) bool { return p.OwnsEtcd }},
		{phase: apiPhase(), RunIf: ownsClusterObjects},
		{phase: guardPhase()},
		{phase: amongPeers(builtinsPhase()), Shared: true},
		{phase: volumesPhase(), RunIf: onControlPlane, Skip: repair, Migration: true},
		{phase: clusterPhase(), RunIf: ownsClusterObjects, Shared: true},
		{phase: clusterKeysPhase()},
		{phase: nodePhase()},
		// It restarts servers, which would break a kubeadm that is still at work.
		{phase: kubeadmPodsPhase(), RunIf: func(p desired.Profile) bool { return p.ByKubeadm && p.ControlPlane }, Skip: repair | afterKubeadm},
		{phase: rightsPhase(), RunIf: onControlPlane, Skip: repair, Migration: true},
		{phase: apiNamesPhase(), RunIf: onControlPlane},
		{phase: proxyRightsPhase(), Skip: repair},
		{phase: networkPhase()},
		{phase: podsPhase()},
		{phase: labelNodePhase()},
		{phase: dnsPhase(), Skip: repair},
		// It would undo an operator's edit of an add-on's object.
		{phase: addonsPhase(), Skip: repair},
		{phase: secretsPhase()},
		{phase: verdictPhase(), Skip: repair | afterKubeadm},
		{phase: servingPhase(), AfterVerdict: true},
		{phase: servicePhase(), Skip: repair | afterKubeadm},
		{phase: productLabelsPhase(), AfterVerdict: true},
		{phase: labelPhase(), AfterVerdict: true},
		{phase: chartsAnnotationPhase(), AfterVerdict: true},
		// The monitor's own loop keeps the product, and finishes what a resumed install leaves.
		{phase: productPhase(), RunIf: onControlPlane, Skip: repair | resume},
	}
}

func onControlPlane(p desired.Profile) bool     { return p.ControlPlane }
func ownsClusterObjects(p desired.Profile) bool { return p.OwnsClusterObjects }
