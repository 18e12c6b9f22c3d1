package setup

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// nodeRecord returns the record that this run leaves, less its servers' inputs.
func nodeRecord(w *want, units map[string]machine.Unit) *state.Node {
	settings, release := &w.Plan.Settings, w.Slot.Release
	node := desired.NewRecord(settings)
	node.Tag, node.Binary, node.Kubernetes, node.Etcd = release.Tag, w.Slot.Platform().BinarySHA256, release.Kubernetes, release.Etcd
	node.APIServer, node.NoBridge = w.Plan.APIServer(), settings.NoBridge
	node.Reserves = w.Before == nil || w.Before.Reserves
	if settings.ControlPlane && len(settings.EtcdServers) == 0 {
		node.EtcdDataDir = settings.EtcdDataDir
	}
	if w.Plan.Balanced {
		node.Servers = append(node.Servers, balancerServer())
	}
	for _, planned := range w.Plan.Servers {
		// Who masks kube-proxy has something else for its job.
		if row, _ := release.Row(planned.Name); units[planned.Unit].Masked && !units[planned.Unit].Running() && !isNeeded(row) {
			continue
		}
		server := state.Server{Name: planned.Name, Unit: planned.Unit}
		if health := planned.Health; health.Port != 0 {
			server.Live, server.Ready = health.URL(health.Live), health.URL(health.Live)
			if health.Ready != "" {
				server.Ready = health.URL(health.Ready)
			}
		}
		node.Servers = append(node.Servers, server)
	}
	return node
}

func isNeeded(c component.Component) bool { return c.Name == component.Etcd || c.Server.Essential }

// inputs digests what a server reads when it starts. The first digest is of what set-up makes: its program, its
// generated files and its credentials. The second is of the operator's files under /etc that its unit or flags name.
func inputs(m *machine.Machine, w *want, server render.Server, owned []string) string {
	hash, operators := sha256.New(), sha256.New()
	fmt.Fprintln(hash, w.Slot.Platform().BinarySHA256)
	for _, file := range w.Plan.Files {
		readsProxyFile := file.Path == render.ProxyFile && server.Image != "" && server.Name != component.Etcd
		if file.Component == server.Name || readsProxyFile {
			fmt.Fprintf(hash, "%s %q\n", file.Path, file.Data)
		}
	}
	paths := []string{server.TrustStore}
	if server.Unit != "" {
		paths = []string{
			"/" + installtree.UnitDir + "/" + server.Unit,
			"/etc/default/" + server.Name, "/etc/sysconfig/" + server.Name, component.ConfigDir + "/config",
		}
	}
	if server.Name == component.Balancer {
		fmt.Fprintln(hash, w.Plan.APIServer())
		paths = []string{"/" + installtree.UnitDir + "/" + installtree.BalancerUnit, component.ProxyKubeconfig}
	}
	for _, flag := range server.Flags {
		switch {
		case flag.Value == component.BootstrapKubeconfig:
		case slices.ContainsFunc(w.Plan.Files, func(file render.File) bool { return file.Path == flag.Value && file.Component == server.Name }):
			// It is in the digest already, and may not be on the disk yet.
		case flag.Value == component.KubeletKubeconfig && w.Profile.ByKubeadm:
			// kubeadm restarts the kubelet when it writes this file.
		case flag.Value == component.KubeletKubeconfig && !w.Node.ControlPlane:
			// A worker's kubelet writes this file itself.
			fmt.Fprintln(hash, w.Plan.APIServer())
			if w.Plan.Balanced {
				fmt.Fprintln(hash, component.BalancerAddress)
			}
		case flag.Value == component.KubeletDropInDir:
			paths = append(paths, m.Glob(flag.Value+"/*.conf")...)
		case strings.HasPrefix(flag.Value, "/etc/"):
			paths = append(paths, flag.Value)
		}
	}
	for _, path := range paths {
		if w.willWrite(path) {
			fmt.Fprintln(hash, path, "is about to change")
		} else if info, err := os.Stat(m.Path(path)); err == nil && info.Mode().IsRegular() {
			into := operators
			if slices.Contains(owned, path) {
				into = hash
			}
			fmt.Fprintf(into, "%s %q\n", path, m.Text(path))
		}
	}
	return fmt.Sprintf("%x+%x", hash.Sum(nil), operators.Sum(nil))
}

// sameOwnInputs reports whether two results of inputs differ at most in the operator's files.
func sameOwnInputs(a, b string) bool {
	a, _, _ = strings.Cut(a, "+")
	return strings.HasPrefix(b, a+"+")
}
