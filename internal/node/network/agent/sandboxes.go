package agent

import (
	"net/netip"
	"path/filepath"
	"sync/atomic"

	"github.com/fsnotify/fsnotify"
	"k8s.io/apimachinery/pkg/types"

	"hyperpack/internal/node/network/netfilter"
	"hyperpack/internal/node/network/podnet"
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
		for _, dir := range podnet.ResultDirs {
			_ = s.watcher.Add(filepath.Join(s.root, filepath.Dir(dir)))
			_ = s.watcher.Add(filepath.Join(s.root, dir))
		}
	}
	s.pods, s.ports = map[netip.Addr]types.NamespacedName{}, nil
	for _, a := range podnet.ReadAttachments(s.root) {
		for _, address := range a.Addresses {
			if a.Pod.Name != "" {
				s.pods[address] = a.Pod
			}
		}
		if a.Veth != "" {
			s.ports = append(s.ports, netfilter.Port{Name: a.Veth, MAC: a.MAC, Addresses: a.Addresses})
		}
	}
}
