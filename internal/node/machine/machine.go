// Package machine is all that the node's commands touch. Files are real, below a root; the rest is
// behind small interfaces, which package host implements and tests fake.
package machine

import (
	"context"
	"io"
	"net/http"
	"net/netip"
	"time"

	"k8s.io/client-go/rest"
)

// Machine is one node. Its methods take paths as the node itself sees them.
type Machine struct {
	// Root is "/" but for an image or a test.
	Root     string
	Units    Units
	Programs Programs
	Kernel   Kernel
	Clock    Clock
	// Runtime returns the container runtime at unix:///PATH.
	Runtime func(endpoint string) Runtime
	// Etcd returns one member of etcd. Package etcd knows this node's.
	Etcd func(EtcdAccess) Etcd
	// Connect returns a client for an API server, or with no credentials for a health endpoint.
	Connect func(*rest.Config) (*http.Client, error)
	// Resolve asks one DNS server for the addresses of a full name.
	Resolve func(ctx context.Context, server netip.Addr, name string) ([]netip.Addr, error)
	Notef   Notef
}

// Notef tells the user of progress, a line at a time.
type Notef func(format string, args ...any)

// Programs runs other programs.
type Programs interface {
	// Run returns the program's stdout. Its error says what the program said.
	Run(context.Context, Command) (string, error)
	// Has reports whether a program is on PATH.
	Has(program string) bool
}

// Self is the running binary, even after an upgrade has replaced its file.
const Self = "/proc/self/exe"

// Command is a program to run. It dies with its context, and with this process.
type Command struct {
	// Path is the file to run, where that is not Args[0].
	Path string
	Args []string
	// Env holds NAME=VALUE for variables to set, beside those of this process.
	Env   []string
	Stdin io.Reader
	// Stdout, if set, gets what Run would otherwise return.
	Stdout io.Writer
	// Stderr, if set, gets what would otherwise be the text of the error.
	Stderr io.Writer
}

// Run runs a program from PATH.
func (m *Machine) Run(ctx context.Context, args ...string) (string, error) {
	return m.Programs.Run(ctx, Command{Args: args})
}

// RunComponent runs one of this binary's components, named by args[0].
func (m *Machine) RunComponent(ctx context.Context, stdin io.Reader, args ...string) (string, error) {
	return m.Programs.Run(ctx, Command{Path: Self, Args: args, Stdin: stdin})
}

// Answer is a server's, with as much of its body as came, up to 16 KiB.
type Answer struct {
	Code   int
	Status string
	Body   []byte
}

// Request asks a health endpoint or the like once, on a connection of its own.
func (m *Machine) Request(ctx context.Context, config *rest.Config, method, url string) (Answer, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return Answer{}, err
	}
	client, err := m.Connect(config)
	if err != nil {
		return Answer{}, err
	}
	request.Close = true
	response, err := client.Do(request)
	if err != nil {
		return Answer{}, err
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 16<<10))
	return Answer{response.StatusCode, response.Status, body}, nil
}

// Kernel is what /proc and /sys do not give as plain files.
type Kernel interface {
	PodNetwork
	// Addresses lists those of the interfaces that are up.
	Addresses() []Address
	// Space describes the file system that holds a path of the host, which must exist.
	Space(path string) (Space, error)
	// Unmount detaches the mount at a path of the host.
	Unmount(point string) error
	// Sync waits until all that was written to the file system of a path of the host would survive a power cut.
	Sync(path string) error
}

// Address is one address of a network interface.
type Address struct {
	IP     netip.Addr
	Subnet netip.Prefix
	Device string
	MTU    int
	// Default marks the address that goes with the default route.
	Default bool
}

// Space is a file system's room, in bytes.
type Space struct {
	// Device tells one file system from another.
	Device     uint64
	Free, Size int64
}

// Clock is the time. A test's passes only when it is slept on.
type Clock interface {
	Now() time.Time
	// Sleep waits, unless the context ends first.
	Sleep(context.Context, time.Duration) error
}
