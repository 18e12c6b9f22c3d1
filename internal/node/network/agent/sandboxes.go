package agent

import (
	"encoding/json"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/fsnotify/fsnotify"
	"k8s.io/apimachinery/pkg/types"

	"hyperpack/internal/node/network/netfilter"
	"hyperpack/internal/node/network/podnet"
)

// Where the CNI library, within the runtime, notes what it has set up for whom. The second is cri-dockerd's.
const (
	resultsDir       = "/var/lib/cni/results"
	dockerResultsDir = "/var/lib/cni/cache/results"
)

// sandboxes learns a new pod's address and veth from the runtime's files, before the pod's first container starts. The
// API has the address only after the last one has, which a container that needs the network to start would never see.
// With a runtime that keeps no such files, the API is all that there is.
type sandboxes struct {
	root string
	// watcher is nil on a machine that has run out of them.
	watcher *fsnotify.Watcher
	// current says that no file has changed since pods and ports were read.
	current atomic.Bool
	pods    map[netip.Addr]types.NamespacedName
	ports   []netfilter.Port
}

func watchSandboxes(system System, changed func()) *sandboxes {
	s := &sandboxes{root: system.Root}
	var err error
	if s.watcher, err = fsnotify.NewWatcher(); err != nil {
		system.Notef("new pods may wait some seconds for their network: %v; raise fs.inotify.max_user_instances", err)
		return s
	}
	go func() {
		for open := true; open; changed() {
			select {
			case _, open = <-s.watcher.Events:
			case _, open = <-s.watcher.Errors:
			}
			s.current.Store(false)
		}
	}()
	return s
}

func (s *sandboxes) close() {
	if s.watcher != nil {
		s.watcher.Close()
	}
}

// refresh reads the pod and the port of each address that is leased now. A file that is half written is read again
// when it is whole.
func (s *sandboxes) refresh(periodic bool) {
	if s.watcher != nil {
		if s.current.Swap(true) && !periodic {
			return
		}
		// The node's first pod makes the folders.
		for _, dir := range []string{filepath.Dir(resultsDir), resultsDir, filepath.Dir(dockerResultsDir), dockerResultsDir} {
			_ = s.watcher.Add(filepath.Join(s.root, dir))
		}
	}
	s.pods, s.ports = map[netip.Addr]types.NamespacedName{}, nil
	leases, _ := os.ReadDir(filepath.Join(s.root, podnet.LeaseDir))
	for _, lease := range leases {
		address, err := netip.ParseAddr(lease.Name())
		if err != nil {
			continue
		}
		pod, port := readResult(s.resultOf(lease.Name()))
		if pod.Name != "" {
			s.pods[address] = pod
		}
		if i := slices.IndexFunc(s.ports, func(other netfilter.Port) bool { return other.Name == port.Name }); i >= 0 {
			s.ports[i].Addresses = append(s.ports[i].Addresses, address)
		} else if port.Name != "" {
			port.Addresses = []netip.Addr{address}
			s.ports = append(s.ports, port)
		}
	}
}

func (s *sandboxes) resultOf(lease string) []byte {
	// A lease holds the sandbox's ID and its interface. With the network's name, they name the result.
	holder, _ := os.ReadFile(filepath.Join(s.root, podnet.LeaseDir, lease))
	name := strings.Join(append([]string{filepath.Base(podnet.LeaseDir)}, strings.Fields(string(holder))...), "-")
	data, err := os.ReadFile(filepath.Join(s.root, resultsDir, name))
	if err != nil {
		data, _ = os.ReadFile(filepath.Join(s.root, dockerResultsDir, name))
	}
	return data
}

// vethName is how the bridge plugin names its end.
var vethName = regexp.MustCompile(`^veth[0-9a-f]{1,11}$`)

// readResult leaves without a name what the file does not tell in full.
func readResult(data []byte) (pod types.NamespacedName, port netfilter.Port) {
	var cached struct {
		Arguments [][2]string `json:"cniArgs"`
		Result    struct {
			Interfaces []struct{ Name, MAC, Sandbox string }
		}
	}
	if json.Unmarshal(data, &cached) != nil {
		return pod, port
	}
	for _, argument := range cached.Arguments {
		switch argument[0] {
		case "K8S_POD_NAMESPACE":
			pod.Namespace = argument[1]
		case "K8S_POD_NAME":
			pod.Name = argument[1]
		}
	}
	for _, each := range cached.Result.Interfaces {
		if each.Sandbox != "" {
			port.MAC, _ = net.ParseMAC(each.MAC)
		} else if vethName.MatchString(each.Name) {
			port.Name = each.Name
		}
	}
	if len(port.MAC) != 6 {
		return pod, netfilter.Port{}
	}
	return pod, port
}
