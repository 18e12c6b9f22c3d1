// Package setup turns a kube-env into a running node.
package setup

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	netutil "k8s.io/apimachinery/pkg/util/net"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flagcheck"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/cri"
	"hyperpack/internal/node/host"
	"hyperpack/internal/node/join"
	"hyperpack/internal/node/podnet"
)

// Plan renders a node and checks its flags against the record in the release's data folder.
func Plan(release *releaseinfo.Release, dataDir string, env *kubeenv.Env, facts render.Host) (*render.Plan, error) {
	plan, err := render.Node(release, env, facts)
	if err != nil {
		return nil, err
	}
	if env.JoinToken != "" {
		if _, err := join.Parse(env.JoinToken); err != nil {
			return nil, err
		}
	}
	known, err := flagcheck.ReadFile(filepath.Join(dataDir, installtree.FlagsName))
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

// Facts returns what this machine says of itself. Its runtime need not be running.
func Facts(ctx context.Context, env *kubeenv.Env) (render.Host, error) {
	name, err := os.Hostname()
	if err != nil {
		return render.Host{}, err
	}
	facts := render.Host{Name: name, IP: address(), ResolvConf: resolverForPods(), NoModules: !host.Exists(component.ModulesDir)}
	if runtime, err := cri.Detect(); err == nil {
		facts.RuntimeEndpoint = string(runtime.Endpoint)
	}
	_ = host.Briefly(ctx, func(ctx context.Context) (err error) {
		facts.CgroupDriver, err = CgroupDriver(ctx, cri.At(cmp.Or(env.RuntimeEndpoint, facts.RuntimeEndpoint)))
		return err
	})
	return facts, nil
}

// CgroupDriver returns containerd's driver, or "" for a runtime that tells the kubelet itself.
func CgroupDriver(ctx context.Context, runtime cri.Runtime) (string, error) {
	config, err := runtime.Endpoint.Status(ctx)
	handler, known := config.Containerd.Runtimes[config.Containerd.Default]
	switch {
	case err != nil || !known:
		return "", err
	case handler.Options.SystemdCgroup:
		return "systemd", nil
	}
	return "cgroupfs", nil
}

// address returns the default route's address or, on a machine with none, its first.
func address() netip.Addr {
	if ip, err := netutil.ChooseHostInterface(); err == nil {
		found, _ := netip.AddrFromSlice(ip)
		return found.Unmap()
	}
	var found netip.Addr
	eachAddress(func(device net.Interface, ip netip.Addr) {
		if !found.IsValid() && ip.IsGlobalUnicast() && !slices.Contains([]string{podnet.Device, "docker0", "podman0"}, device.Name) {
			found = ip
		}
	})
	return found
}

// mtuAt returns the MTU of the interface with this address, or 0.
func mtuAt(address string) (mtu int) {
	eachAddress(func(device net.Interface, ip netip.Addr) {
		if ip.String() == address && device.Flags&net.FlagLoopback == 0 {
			mtu = device.MTU
		}
	})
	return mtu
}

func eachAddress(visit func(net.Interface, netip.Addr)) {
	devices, _ := net.Interfaces()
	for _, device := range devices {
		addresses, _ := device.Addrs()
		for _, each := range addresses {
			if prefix, err := netip.ParsePrefix(each.String()); err == nil && device.Flags&net.FlagUp != 0 {
				visit(device, prefix.Addr())
			}
		}
	}
}

// resolverForPods passes over systemd-resolved's stub, which no pod can reach.
func resolverForPods() string {
	const upstream = "/run/systemd/resolve/resolv.conf"
	if text, _ := os.ReadFile("/etc/resolv.conf"); strings.Contains(string(text), "127.0.0.53") && host.Exists(upstream) {
		return upstream
	}
	return ""
}
