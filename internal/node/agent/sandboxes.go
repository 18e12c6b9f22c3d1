package agent

import (
	"encoding/json"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/fsnotify/fsnotify"
	"k8s.io/apimachinery/pkg/types"

	"hyperpack/internal/node/podnet"
)

// resultsDir is where the CNI library, within the runtime, notes what it has set up for whom.
const resultsDir = "/var/lib/cni/results"

// sandboxes learns a new pod's address from the runtime's files, before the pod's first container starts. The API
// has it only after the last one has, which a container that needs the network to start would never see.
// With a runtime that keeps no such files, the API is all that there is.
type sandboxes struct {
	leases, results string
	// watcher is nil on a machine that has run out of them.
	watcher *fsnotify.Watcher
}

func watchSandboxes(system System, changed func()) *sandboxes {
	s := &sandboxes{leases: filepath.Join(system.Root, podnet.LeaseDir), results: filepath.Join(system.Root, resultsDir)}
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
		}
	}()
	return s
}

func (s *sandboxes) close() {
	if s.watcher != nil {
		s.watcher.Close()
	}
}

// read returns the pod of each address that is leased now. A file that is half written is read again when it is whole.
func (s *sandboxes) read() map[netip.Addr]types.NamespacedName {
	if s.watcher != nil {
		_ = s.watcher.Add(s.results) // The node's first pod makes the folder.
	}
	pods := map[netip.Addr]types.NamespacedName{}
	leases, _ := os.ReadDir(s.leases)
	for _, lease := range leases {
		if address, err := netip.ParseAddr(lease.Name()); err == nil {
			if pod := s.podOf(lease.Name()); pod.Name != "" {
				pods[address] = pod
			}
		}
	}
	return pods
}

func (s *sandboxes) podOf(lease string) (pod types.NamespacedName) {
	// A lease holds the sandbox's ID and its interface. With the network's name, they name the result.
	holder, _ := os.ReadFile(filepath.Join(s.leases, lease))
	name := strings.Join(append([]string{filepath.Base(s.leases)}, strings.Fields(string(holder))...), "-")
	data, _ := os.ReadFile(filepath.Join(s.results, name))
	var result struct {
		Arguments [][2]string `json:"cniArgs"`
	}
	if json.Unmarshal(data, &result) != nil {
		return pod
	}
	for _, argument := range result.Arguments {
		switch argument[0] {
		case "K8S_POD_NAMESPACE":
			pod.Namespace = argument[1]
		case "K8S_POD_NAME":
			pod.Name = argument[1]
		}
	}
	return pod
}
