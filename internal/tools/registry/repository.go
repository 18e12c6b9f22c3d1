package registry

import (
	"net/http"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// RepositoryTransport reaches chart repositories by a registry's rules: its CAs, its limits on plain
// HTTP, and its credentials. Its caller does the retrying.
func (c *Client) RepositoryTransport() http.RoundTripper { return repositoryTransport{c} }

type repositoryTransport struct{ client *Client }

// RoundTrip looks up the credentials for each request, so a redirect never takes them to another host.
func (t repositoryTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	host, err := name.NewRegistry(request.URL.Host)
	if err != nil {
		return nil, err
	}
	authenticator, err := keychain(t.client.options.AuthFiles).Resolve(host)
	if err != nil {
		return nil, err
	}
	login, err := authn.Authorization(request.Context(), authenticator)
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	request.Header.Set("User-Agent", t.client.options.UserAgent)
	if login.Password != "" {
		request.SetBasicAuth(login.Username, login.Password)
	}
	return t.client.sendByAllowedScheme(request)
}
