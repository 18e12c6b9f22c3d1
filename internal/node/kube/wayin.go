package kube

import (
	"net/http"

	"k8s.io/client-go/rest"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/machine"
)

// FollowWayIn sends a pod's requests where its node's go, whenever the node says where that is.
func FollowWayIn(m *machine.Machine, config *rest.Config) {
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return wayIn{m, next} })
}

type wayIn struct {
	machine *machine.Machine
	next    http.RoundTripper
}

func (w wayIn) RoundTrip(request *http.Request) (*http.Response, error) {
	if address := builtin.ParseWayIn(w.machine.Text(builtin.WayInFile)); address != "" {
		request = request.Clone(request.Context())
		request.URL.Host, request.Host = address, address
	}
	return w.next.RoundTrip(request)
}
