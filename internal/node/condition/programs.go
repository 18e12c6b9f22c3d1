package condition

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/runtime/bundledruntime"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/runtime/images"
	"hyperpack/internal/node/state"
)

// runtimePrograms looks for a runtime that runs or can be started, and for its client.
func (s *Subject) runtimePrograms(ctx context.Context) Finding {
	if s.Runtime.Name == "" {
		return failure("none is installed", "install containerd, or a release that was built with `runtime: true`").fatalIf(true)
	}
	if s.Runtime.IsBundled() {
		return s.bundledRuntime(ctx)
	}
	if socket := s.Runtime.Endpoint.Socket(); !s.Exists(socket) {
		switch unit, err := s.Units.Show(ctx, s.Runtime.Unit()); {
		case err != nil || unit.Running():
		case unit.Masked:
			return failure(unit.Name+" is masked, and nothing listens at "+socket, "run `systemctl unmask "+unit.Name+"`").fatalIf(true)
		case !unit.Exists:
			// A unit of another name may be about to start it.
			detected, _ := cri.Detect(s.Machine)
			return failure("nothing listens at "+socket+", and there is no "+unit.Name, "install "+s.Runtime.Name+", or start it").
				fatalIf(detected.Name == "")
		}
	}
	if _, err := images.NewLoader(s.Machine, s.Runtime); err != nil {
		// Its own remedy names a flag of load-images.
		detail, _, _ := strings.Cut(err.Error(), "; ")
		return failure(detail, "install it").fatalIf(true)
	}
	if s.Slot != nil && s.Slot.Release.OldestContainerd != "" {
		// Set-up starts a runtime that does not answer yet, and `check` reports one.
		version, _ := machine.Ask(ctx, s.Runtime.On(s.Machine).Version)
		if err := state.CheckRuntime(s.Slot.Release, version); err != nil {
			return failureOf(err, "").fatalIf(true)
		}
	}
	return passed("%s at %s", s.Runtime.Name, s.Runtime.Endpoint)
}

// plugins looks for the bridge's plugins wherever set-up would find them.
func (s *Subject) plugins(ctx context.Context) Finding {
	if other, _ := podnet.Other(s.Machine); other != "" {
		return passed("%s is in use, not the bridge", other)
	} else if !s.bridged() {
		return warning("none is configured, and KUBE_BRIDGE is false", "install a CNI; until then the node is not Ready")
	}
	dirs := slices.Clone(podnet.PluginDirs)
	certain := false
	if s.Runtime.Name != "" {
		// Only containerd tells its folders, and only while it runs.
		config, err := s.Runtime.On(s.Machine).Status(ctx)
		certain = err == nil && s.Runtime.Name == cri.Containerd
		for _, dir := range append(config.CNI.BinDirs, config.CNI.BinDir) {
			if dir != "" && !slices.Contains(dirs, dir) {
				dirs = append(dirs, dir)
			}
		}
	}
	for _, plugin := range podnet.Plugins {
		if !slices.ContainsFunc(dirs, func(dir string) bool { return s.Exists(path.Join(dir, plugin)) }) {
			// With kubeadm, the operator may be about to bring another CNI, which has plugins of its own.
			return failure(fmt.Sprintf("the plugin %s is not in %s", plugin, strings.Join(dirs, " or ")),
				"install containernetworking-plugins, or set KUBE_BRIDGE to false and bring another CNI").fatalIf(certain && !s.Profile.ByKubeadm)
		}
	}
	return passed("the bridge's plugins are installed")
}

// probeIptables looks for the firewall's programs, and for rules in the back end that the host does not use.
func probeIptables(ctx context.Context, s *Subject) Finding {
	mode := "iptables"
	if s.Plan != nil {
		mode = s.Plan.Settings.ProxyMode
	}
	if s.awaitsBundled() {
		return passed("the release brings what the host lacks; kube-proxy's mode is %s", mode)
	}
	// A pod brings its own programs.
	proxy, _ := s.server(component.Proxy)
	onHost, hasNft := proxy.Unit != "", s.Programs.Has("nft")
	if onHost && mode == "nftables" && !hasNft {
		return failure("kube-proxy runs as a unit in nftables mode, and nft is not installed", "install nftables").fatalIf(true)
	}
	if !s.Programs.Has("iptables") {
		switch {
		case onHost && mode != "nftables":
			return failure("iptables is not installed, and kube-proxy needs it", "install iptables").fatalIf(true)
		case s.bridged():
			// Recent plugins make do with nft.
			return failure("iptables is not installed, and the bridge network needs it", "install iptables").
				fatalIf(!hasNft && !s.Profile.ByKubeadm)
		}
		return passed("not installed, and not needed")
	}
	version, err := s.Run(ctx, "iptables", "--version")
	if err != nil {
		return failure(err.Error(), "choose the other back end with `update-alternatives --config iptables`")
	}
	own, other := "nft", "legacy"
	if !strings.Contains(version, "nf_tables") {
		own, other = other, own
	}
	// With no table named, a dump makes none.
	if rules, _ := s.Run(ctx, "iptables-"+other+"-save"); strings.Contains(rules, "KUBE-") {
		return failure("the host uses the "+own+" back end, but there are Kubernetes rules in "+other,
			"choose one with `update-alternatives --config iptables`, then reboot")
	}
	return passed("the %s back end; kube-proxy's mode is %s", own, mode)
}

// awaitsBundled reports whether the node is to run on its release's runtime, which set-up has yet to put in place.
func (s *Subject) awaitsBundled() bool {
	if !s.Runtime.IsBundled() || s.Slot == nil || s.Slot.Platform().Runtime == nil {
		return false
	}
	return !bundledruntime.InPlace(s.Machine, s.Slot.Platform().Runtime)
}

func (s *Subject) bundledRuntime(ctx context.Context) Finding {
	if s.Slot == nil {
		return failure("the node is to run on its release's, and no release is installed", "run `hyperkube node install BUNDLE`")
	}
	runtime := s.Slot.Platform().Runtime
	lack := bundledruntime.Missing(s.Slot.Release.Tag)
	if runtime != nil {
		lack = bundledruntime.ObserveHost(ctx, s.Machine).Judge(runtime)
	}
	if lack != nil {
		return failure(lack.Reason, lack.Remedy).fatalIf(true)
	}
	return passed("the release's containerd %s and runc %s at %s", runtime.Containerd, runtime.Runc, s.Runtime.Endpoint)
}
