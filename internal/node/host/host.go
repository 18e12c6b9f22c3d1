// Package host is the real machine.Machine: the one that this program runs on.
package host

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"time"

	"golang.org/x/sys/unix"
	netutil "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
)

// Machine returns this machine, with its files below root.
func Machine(root string, notef machine.Notef) *machine.Machine {
	return &machine.Machine{
		Root: root, Units: systemd{programs{}}, Programs: programs{}, Kernel: kernel{}, Clock: clock{},
		Runtime: func(endpoint string) machine.Runtime { return cri.Endpoint(endpoint) },
		Etcd:    func(access machine.EtcdAccess) machine.Etcd { return etcd(access) },
		Connect: connect, Resolve: resolve, Notef: notef,
	}
}

// connect never goes by the proxy in the operator's shell: the kubelet will not, either.
func connect(config *rest.Config) (*http.Client, error) {
	direct := rest.CopyConfig(config)
	if direct.Proxy == nil {
		direct.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	}
	return rest.HTTPClientFor(direct)
}

func resolve(ctx context.Context, server netip.Addr, name string) ([]netip.Addr, error) {
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, netip.AddrPortFrom(server, 53).String())
	}}
	found, err := resolver.LookupNetIP(ctx, "ip", name)
	// Its message would name the server in resolv.conf.
	if failure := (*net.DNSError)(nil); errors.As(err, &failure) {
		return nil, fmt.Errorf("asking %s for %s: %s", server, name, failure.Err)
	}
	for i := range found {
		found[i] = found[i].Unmap()
	}
	return found, err
}

type clock struct{}

func (clock) Now() time.Time { return time.Now() }

func (clock) Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(duration):
		return nil
	}
}

type kernel struct{}

func (kernel) Addresses() (all []machine.Address) {
	preferred, _ := netutil.ChooseHostInterface()
	devices, _ := net.Interfaces()
	for _, device := range devices {
		addresses, _ := device.Addrs()
		for _, each := range addresses {
			if prefix, err := netip.ParsePrefix(each.String()); err == nil && device.Flags&net.FlagUp != 0 {
				ip := prefix.Addr()
				all = append(all, machine.Address{
					IP: ip, Subnet: prefix.Masked(), Device: device.Name, MTU: device.MTU, Default: preferred.Equal(ip.AsSlice()),
				})
			}
		}
	}
	return all
}

func (kernel) Space(path string) (machine.Space, error) {
	var file unix.Stat_t
	var system unix.Statfs_t
	if err := unix.Stat(path, &file); err != nil {
		return machine.Space{}, err
	}
	err := unix.Statfs(path, &system)
	//nolint:unconvert // These fields' types differ between architectures.
	block, device := int64(system.Bsize), uint64(file.Dev)
	return machine.Space{Device: device, Free: int64(system.Bavail) * block, Size: int64(system.Blocks) * block}, err
}

func (kernel) Unmount(point string) error { return unix.Unmount(point, unix.MNT_DETACH) }

func (kernel) Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return unix.Syncfs(int(file.Fd()))
}
