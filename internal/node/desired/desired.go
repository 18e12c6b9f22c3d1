// Package desired says what a node should be: its release and kube-env, completed by what the machine
// says of itself and by what its cluster was made with.
package desired

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flagcheck"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/encryption"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/balancer"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

// Plan renders this machine's node. Its runtime need not be running.
func Plan(ctx context.Context, m *machine.Machine, slot *installed.Slot, env *kubeenv.Env) (*render.Plan, error) {
	return plan(ctx, m, slot, env, Upgrading(m, slot))
}

// PlanApplied is Plan for a node that is to stay as it is. Like an upgrade, it turns nothing on.
func PlanApplied(ctx context.Context, m *machine.Machine, slot *installed.Slot, env *kubeenv.Env) (*render.Plan, error) {
	return plan(ctx, m, slot, env, state.NodeFile.Exists(m))
}

func plan(ctx context.Context, m *machine.Machine, slot *installed.Slot, env *kubeenv.Env, upgrading bool) (*render.Plan, error) {
	facts, err := Facts(ctx, m, slot, env)
	if err != nil {
		return nil, err
	}
	facts.SeveralCAs = pki.HasSeveralCAs(m)
	facts.HasSecretsKey, facts.Upgrading = encryption.HasKey(m), upgrading
	return Render(slot, env, facts)
}

// Render plans a node, and checks its flags against the release's record of them.
func Render(slot *installed.Slot, env *kubeenv.Env, facts render.Host) (*render.Plan, error) {
	if facts.RuntimeEndpoint == "" && slot.Platform().Runtime != nil {
		facts.RuntimeEndpoint = cri.BundledEndpoint
	}
	plan, err := render.Node(slot.Release, env, facts)
	if err != nil {
		return nil, err
	}
	if env.JoinToken != "" {
		if _, err := join.Parse(env.JoinToken); err != nil {
			return nil, err
		}
	}
	known, err := flagcheck.ReadFile(filepath.Join(slot.Dir, installtree.FlagsName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	warnings, err := plan.Check(known)
	for _, warning := range warnings {
		if !slices.Contains(plan.Warnings, warning) {
			plan.Warnings = append(plan.Warnings, warning)
		}
	}
	return plan, err
}

// Facts returns what fills the gaps in kube-env. What the node has recorded comes before what the host
// says today, so that a new host name or a second runtime does not make it another node.
func Facts(ctx context.Context, m *machine.Machine, slot *installed.Slot, env *kubeenv.Env) (render.Host, error) {
	facts := render.Host{
		Name: strings.TrimSpace(m.Text("/proc/sys/kernel/hostname")), IP: address(ctx, m, env),
		TrustStore: trustStore(m), NoModules: !m.Exists(component.ModulesDir),
	}
	facts.FormerIPs = lostAddresses(m, recordedAddress(m, env))
	facts.ResolvConf, facts.NoResolvConf = resolverForPods(m)
	facts.Resolvers, facts.Balanced = resolversForPods(m, env), wantsBalancer(ctx, m, env)
	facts.InUse, facts.InotifyInstances, facts.TakesRA = networksInUse(m, facts.Resolvers), inotifyInstances(m), takesRA(m)
	for _, each := range m.Kernel.Addresses() {
		facts.Subnets = append(facts.Subnets, each.Subnet)
	}
	before, err := state.ReadIfAny(m)
	if err != nil {
		return facts, err
	}
	if before != nil && (m.Exists(component.KubeletKubeconfig) || m.Exists(pki.KubeletCertificate)) {
		facts.Name = before.Name
	}
	if runtime, err := cri.Default(m, before, slot.Platform().Runtime != nil); err == nil {
		facts.RuntimeEndpoint = string(runtime.Endpoint)
	}
	if facts.Cluster, err = clusterSettings(ctx, m, env); err != nil {
		return facts, err
	}
	// Without them, this would be taken for a cluster that has no built-ins, and they would be removed.
	if facts.Cluster == nil && render.MakesCluster(env) && !env.Builtins.Given && hasLostSettings(m) &&
		before != nil && before.ControlPlane && before.Binary == slot.Platform().BinarySHA256 && !state.RestoringFile.Exists(m) {
		return facts, fmt.Errorf("%s is gone, and the API server does not give the cluster's settings; "+
			"wait for it, or name the built-ins in KUBE_BUILTINS and run `hyperkube node configure`", state.SettingsFile.Path)
	}
	if facts.Member, err = member(m, env); err != nil {
		return facts, err
	}
	// kubeadm may have made one before set-up first runs.
	facts.NewCluster = before == nil && facts.Member == nil && (!ProfileFor(env).ByKubeadm || !m.Exists(component.KubeletKubeconfig))
	made, err := Made(m)
	if err != nil {
		return facts, err
	}
	facts.Made, facts.Capacity = made.Env(), capacity(m, before)
	facts.Kubelets = kubelets(ctx, m, env, facts.Cluster)
	facts.CgroupDriver, _ = cri.CgroupDriver(ctx, m, cri.At(cmp.Or(env.RuntimeEndpoint, facts.RuntimeEndpoint)))
	return facts, nil
}

func wantsBalancer(ctx context.Context, m *machine.Machine, env *kubeenv.Env) bool {
	p := ProfileFor(env)
	return p.Worker && !p.ByKubeadm && balancer.Wanted(ctx, m, env)
}

// trustStore looks where Go does, on Debian, Red Hat, SUSE and Alpine.
func trustStore(m *machine.Machine) string {
	for _, file := range []string{
		"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/cert.pem",
	} {
		if m.Exists(file) {
			return file
		}
	}
	return ""
}

// NamedServer returns the URL of KUBERNETES_MASTER_NAME.
func NamedServer(env *kubeenv.Env) string {
	const usualPort = 6443
	return "https://" + net.JoinHostPort(env.APIServerHost, strconv.Itoa(cmp.Or(env.APIServerPort, usualPort)))
}

func hasLostSettings(m *machine.Machine) bool {
	return m.Text(state.SettingsFile.Path) == "" && m.Exists(component.KubeletKubeconfig)
}

// clusterSettings returns the cluster's as they stand: from the cluster itself on a node that follows it or has lost
// its own copy, and else from the last set-up.
func clusterSettings(ctx context.Context, m *machine.Machine, env *kubeenv.Env) (*builtin.Settings, error) {
	if follows(m, env) || hasLostSettings(m) {
		if settings, err := join.Settings(ctx, m, NamedServer(env), env.JoinToken); err != nil || settings != nil {
			return settings, err
		}
	}
	stored, err := state.ReadSettings(m)
	if err != nil || stored == nil {
		return nil, err
	}
	return &stored.Cluster, nil
}

// Upgrading reports whether the node is on its way to this release from another, to which it may yet go back.
func Upgrading(m *machine.Machine, slot *installed.Slot) bool {
	before, _ := state.ReadIfAny(m)
	return before != nil && (before.Tag != slot.Release.Tag || m.Exists(state.InterruptedMark))
}
