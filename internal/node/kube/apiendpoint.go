package kube

import (
	"net/http"

	"k8s.io/client-go/rest"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/machine"
)

// FollowAPIEndpoint sends a pod's requests where its node's go, whenever the node says where that is.
func FollowAPIEndpoint(m *machine.Machine, config *rest.Config) {
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return apiEndpoint{m, next} })
}

type apiEndpoint struct {
	machine *machine.Machine
	next    http.RoundTripper
}

func (w apiEndpoint) RoundTrip(request *http.Request) (*http.Response, error) {
	if address := builtin.ParseAPIEndpoint(w.machine.Text(builtin.APIEndpointFile)); address != "" {
		request = request.Clone(request.Context())
		request.URL.Host, request.Host = address, address
	}
	return w.next.RoundTrip(request)
}
