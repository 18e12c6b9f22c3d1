package preflight

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/runtime/images"
)

// RuntimePrograms looks for a runtime that runs or can be started, and for its client.
func (h Host) RuntimePrograms(ctx context.Context) Finding {
	if h.Runtime.Name == "" {
		return Failure("none is installed", "install containerd, or a release that was built with `runtime: true`").doomsIf(true)
	}
	if h.Runtime.IsBundled() {
		return h.bundledRuntime(ctx)
	}
	if socket := h.Runtime.Endpoint.Socket(); !h.Exists(socket) {
		switch unit, err := h.Units.Show(ctx, h.Runtime.Unit()); {
		case err != nil || unit.Running():
		case unit.Masked:
			return Failure(unit.Name+" is masked, and nothing listens at "+socket, "run `systemctl unmask "+unit.Name+"`").doomsIf(true)
		case !unit.Exists:
			// A unit of another name may be about to start it.
			detected, _ := cri.Detect(h.Machine)
			return Failure("nothing listens at "+socket+", and there is no "+unit.Name, "install "+h.Runtime.Name+", or start it").
				doomsIf(detected.Name == "")
		}
	}
	if _, err := images.NewLoader(h.Machine, h.Runtime); err != nil {
		// Its own remedy names a flag of load-images.
		detail, _, _ := strings.Cut(err.Error(), "; ")
		return Failure(detail, "install it").doomsIf(true)
	}
	return Passed("%s at %s", h.Runtime.Name, h.Runtime.Endpoint)
}

// Plugins looks for the bridge's plugins wherever set-up would find them.
func (h Host) Plugins(ctx context.Context) Finding {
	if other, _ := podnet.Other(h.Machine); other != "" {
		return Passed("%s is in use, not the bridge", other)
	} else if !h.Bridged() {
		return Warning("none is configured, and KUBE_BRIDGE is false", "install a CNI; until then the node is not Ready")
	}
	dirs := slices.Clone(podnet.PluginDirs)
	certain := false
	if h.Runtime.Name != "" {
		// Only containerd tells its folders, and only while it runs.
		config, err := h.Runtime.On(h.Machine).Status(ctx)
		certain = err == nil && h.Runtime.Name == cri.Containerd
		for _, dir := range append(config.CNI.BinDirs, config.CNI.BinDir) {
			if dir != "" && !slices.Contains(dirs, dir) {
				dirs = append(dirs, dir)
			}
		}
	}
	for _, plugin := range podnet.Plugins {
		if !slices.ContainsFunc(dirs, func(dir string) bool { return h.Exists(path.Join(dir, plugin)) }) {
			// With kubeadm, the operator may be about to bring another CNI, which has plugins of its own.
			return Failure(fmt.Sprintf("the plugin %s is not in %s", plugin, strings.Join(dirs, " or ")),
				"install containernetworking-plugins, or set KUBE_BRIDGE to false and bring another CNI").doomsIf(certain && !h.byKubeadm())
		}
	}
	return Passed("the bridge's plugins are installed")
}

// Iptables looks for the firewall's programs, and for rules in the back end that the host does not use.
func (h Host) Iptables(ctx context.Context) Finding {
	mode := "iptables"
	if h.Plan != nil {
		mode = h.Plan.Settings.ProxyMode
	}
	if h.AwaitsBundled() {
		return Passed("the release brings what the host lacks; kube-proxy's mode is %s", mode)
	}
	// A pod brings its own programs.
	proxy, _ := h.server(component.Proxy)
	onHost, hasNft := proxy.Unit != "", h.Programs.Has("nft")
	if onHost && mode == "nftables" && !hasNft {
		return Failure("kube-proxy runs as a unit in nftables mode, and nft is not installed", "install nftables").doomsIf(true)
	}
	if !h.Programs.Has("iptables") {
		switch {
		case onHost && mode != "nftables":
			return Failure("iptables is not installed, and kube-proxy needs it", "install iptables").doomsIf(true)
		case h.Bridged():
			// Recent plugins make do with nft.
			return Failure("iptables is not installed, and the bridge network needs it", "install iptables").
				doomsIf(!hasNft && !h.byKubeadm())
		}
		return Passed("not installed, and not needed")
	}
	version, err := h.Run(ctx, "iptables", "--version")
	if err != nil {
		return Failure(err.Error(), "choose the other back end with `update-alternatives --config iptables`")
	}
	own, other := "nft", "legacy"
	if !strings.Contains(version, "nf_tables") {
		own, other = other, own
	}
	// With no table named, a dump makes none.
	if rules, _ := h.Run(ctx, "iptables-"+other+"-save"); strings.Contains(rules, "KUBE-") {
		return Failure("the host uses the "+own+" back end, but there are Kubernetes rules in "+other,
			"choose one with `update-alternatives --config iptables`, then reboot")
	}
	return Passed("the %s back end; kube-proxy's mode is %s", own, mode)
}
