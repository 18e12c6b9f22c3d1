package state

import (
	"errors"
	"slices"

	"hyperpack/internal/node/machine"
)

// OwnedFile is apart from NodeFile, since an earlier release drops the keys of that file which it does not know.
var OwnedFile = Record[*Owned]{Path: Dir + "/owned.json", Format: 1}

// Owned is what set-up has made, or is about to. Nothing else is its to stop or remove.
type Owned struct {
	// Files are the credentials and other files that bear no mark of their own, as generated files do.
	Files []string `json:"files,omitempty"`
	// Units are those that set-up turns on, and Pods the components that it runs as static pods.
	Units []string `json:"units,omitempty"`
	Pods  []string `json:"pods,omitempty"`
	// Restart lists the servers that still run on inputs that have since been replaced.
	Restart []string `json:"restart,omitempty"`

	// Unlisted says that an earlier release set the node up, which made the same files but kept no list.
	Unlisted bool `json:"-"`
}

// ReadOwned returns what is set-up's. That includes the servers in the node's record, which an
// earlier release may have written since.
func ReadOwned(m *machine.Machine) (Owned, error) {
	stored, err := OwnedFile.Read(m)
	if err != nil {
		return Owned{}, err
	}
	return completeOwned(m, stored)
}

// UpdateOwned changes the list under its lock.
func UpdateOwned(m *machine.Machine, change func(*Owned)) error {
	var nodeErr error
	err := OwnedFile.Upsert(m, func(stored *Owned) *Owned {
		var owned Owned
		owned, nodeErr = completeOwned(m, stored)
		change(&owned)
		return &owned
	})
	return errors.Join(nodeErr, err)
}

func completeOwned(m *machine.Machine, stored *Owned) (Owned, error) {
	node, err := ReadIfAny(m)
	owned := Owned{Unlisted: node != nil}
	if stored != nil {
		owned = *stored
	}
	if node != nil {
		owned = owned.WithServers(node.Servers)
	}
	return owned, err
}

// WithServers returns the list with these servers' units and pods in it.
func (o Owned) WithServers(servers []Server) Owned {
	for _, server := range servers {
		if server.Unit == "" {
			o.Pods = Union(o.Pods, server.Name)
		} else {
			o.Units = Union(o.Units, server.Unit)
		}
	}
	return o
}

// Union returns a new, sorted list of all the names.
func Union(names []string, more ...string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(names, more))))
}
