// Package etcdrestore is how `hyperkube node` asks the etcd in its own binary to restore a snapshot.
package etcdrestore

import (
	"encoding/json"
	"fmt"
	"io"
	"time"
)

// Verb is etcd's only argument, and a Request in JSON its input.
const Verb = "__restore"

// Request names folders and files by their absolute paths.
type Request struct {
	// Copy is a data folder that holds a copy of the snapshot. It is used up.
	Copy string
	// Reader is the hyperkube whose etcd will run on the result.
	Reader string
	// Abandoned is the data folder that the result replaces. It is only read, and may be damaged.
	Abandoned string
	// Output is the data folder to make.
	Output string

	// Snapshot, if set, is a file from a running etcd, and takes the place of all the above but Output.
	// Member is then the new cluster's only one, and Now the time.
	Snapshot string
	Member   Member
	Now      time.Time
}

// Member is what etcd's flags say of it.
type Member struct {
	Name     string
	PeerURLs []string
}

// Serve reads a request, and hands it to restore.
func Serve(input io.Reader, restore func(Request) error) error {
	var request Request
	if err := json.NewDecoder(input).Decode(&request); err != nil {
		return fmt.Errorf("%s is for `hyperkube node`, and takes its request as input: %w", Verb, err)
	}
	return restore(request)
}
