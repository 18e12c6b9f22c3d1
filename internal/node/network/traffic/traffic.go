// Package traffic finds out whether the pod network works, by sending through it. Each node's agent answers at the
// node's own address in its pod range. No NetworkPolicy applies to that address, and it needs no pod.
package traffic

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"k8s.io/client-go/rest"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/machine"
)

// Path is where this node's agent runs a probe, at builtin.AgentAddress.
const Path = "/traffic"

// Result is how the probe of one other node went. With neither Skipped nor Problem, traffic passes both ways.
type Result struct {
	Node string `json:"node"`
	// Skipped says why nothing can be learned from that node, such as that it is switched off.
	Skipped string `json:"skipped,omitempty"`
	// Problem is the first cause of a failure.
	Problem string `json:"problem,omitempty"`
	Remedy  string `json:"remedy,omitempty"`
	// Remote says that the problem is known to be on the other node.
	Remote bool `json:"remote,omitempty"`
}

// Probe has this node's agent probe other nodes, which takes at most about 3 seconds. It needs no rights in the cluster.
// There are no results where no other node can answer. An error means that the agent itself is not ready.
func Probe(ctx context.Context, m *machine.Machine) (results []Result, err error) {
	response, err := m.Request(ctx, &rest.Config{}, http.MethodPost, "http://"+builtin.AgentAddress+Path)
	if err != nil {
		return nil, err
	}
	if response.Code != http.StatusOK {
		return nil, fmt.Errorf("the network agent cannot probe other nodes yet: it answers %s", response.Status)
	}
	err = json.Unmarshal(response.Body, &results)
	return results, err
}
