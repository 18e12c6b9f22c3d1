package balancer

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"k8s.io/client-go/rest"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

const maxAnswer = 1 << 20

// asker queries API servers as kube-proxy, which may read their list on a cluster of any release.
type asker struct{ http *http.Client }

// newAsker trusts a server exactly when the balancer's clients would.
func newAsker(m *machine.Machine) (asker, error) {
	data, err := m.ReadFile(component.ProxyKubeconfig)
	if err != nil {
		return asker{}, err
	}
	user, err := kube.DecodeKubeconfig(data)
	if err != nil {
		return asker{}, fmt.Errorf("%s: %w", component.ProxyKubeconfig, err)
	}
	loopback, _, _ := net.SplitHostPort(component.BalancerAddress)
	client, err := m.Connect(&rest.Config{BearerToken: user.Token, TLSClientConfig: rest.TLSClientConfig{
		CAData: user.CA, CertData: user.Cert, KeyData: user.Key, ServerName: loopback,
		// HTTP/2 would keep a connection that has timed out, and be late to see its server return.
		NextProtos: []string{"http/1.1"},
	}})
	return asker{client}, err
}

func (a asker) get(ctx context.Context, address string) (status int, body []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return 0, nil, err
	}
	response, err := a.http.Do(request)
	var failure *url.Error
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return 0, nil, errors.New("it does not answer")
	case errors.As(err, &x509.HostnameError{}):
		return 0, nil, errors.New("its certificate does not cover 127.0.0.1; set KUBE_BALANCER to false")
	case errors.As(err, &failure):
		return 0, nil, failure.Err
	case err != nil:
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	return response.StatusCode, body, err
}

// ready returns why a server is not to be used.
func (a asker) ready(ctx context.Context, server string) error {
	status, body, err := a.get(ctx, "https://"+server+"/readyz")
	// A server that refuses kube-proxy may still serve the kubelet.
	if err != nil || status == http.StatusOK || status == http.StatusUnauthorized || status == http.StatusForbidden {
		return err
	}
	for line := range strings.Lines(string(body)) {
		if check, failed := strings.CutPrefix(line, "[-]"); failed {
			return errors.New(strings.TrimSuffix(strings.TrimSpace(check), ": reason withheld"))
		}
	}
	return fmt.Errorf("it answers HTTP %d", status)
}

// list returns the servers that one of them knows of.
func (a asker) list(ctx context.Context, server string) ([]string, error) {
	client, err := kube.ForHTTPClient("https://"+server, a.http)
	if err != nil {
		return nil, err
	}
	return listServers(ctx, client)
}
