// Package registry talks to container registries that may be slow, overloaded or wrong. Pulls and
// pushes share its transport and credentials.
package registry

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote"

	"hyperpack/internal/lib/retry"
)

const (
	defaultAttempts = 6
	defaultBackoff  = 500 * time.Millisecond
	// defaultStall leaves a registry time to move a large upload into its storage before it answers.
	defaultStall = 60 * time.Second
	// maxWait caps what a registry's Retry-After can ask for.
	maxWait = time.Minute
)

// Options says how registries are reached.
type Options struct {
	// AuthFiles are Docker's and Podman's credential files. The first that knows a registry counts.
	AuthFiles []string
	// CAFiles hold PEM certificates that are trusted beside the system's.
	CAFiles []string
	// PlainHTTP lists the hosts, as HOST or HOST:PORT, to reach without TLS. Loopback needs no entry.
	PlainHTTP []string
	UserAgent string
	// Attempts is the most tries of one request (6).
	Attempts int
	// Backoff is the first wait between tries (500 ms); it doubles each time.
	Backoff time.Duration
	// Stall is how long a connection may carry nothing (60 s).
	Stall time.Duration
	// Notef, if set, is told of each retry.
	Notef func(format string, args ...any)
}

// Client reaches registries. It is safe for concurrent use.
type Client struct {
	options Options
	retry   retry.Policy
	network *http.Transport
	// plain is the set of hosts that speak HTTP, and reached the set of those that have ever answered.
	plain, reached sync.Map
	// sessions holds, for each set of scopes, a function that logs in once.
	sessions sync.Map
}

// New returns a client. It makes no request yet.
func New(options Options) (*Client, error) {
	policy := retry.Policy{
		Attempts: cmp.Or(options.Attempts, defaultAttempts), Backoff: cmp.Or(options.Backoff, defaultBackoff), MaxWait: maxWait,
		Advice: "run the same command again once the registry is well", Notef: options.Notef,
	}
	options.Stall = cmp.Or(options.Stall, defaultStall)
	roots, err := trustedRoots(options.CAFiles)
	if err != nil {
		return nil, err
	}
	c := &Client{options: options, retry: policy, network: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSClientConfig:     &tls.Config{RootCAs: roots},
		IdleConnTimeout:     30 * time.Second,
		MaxIdleConnsPerHost: 8,
		// A digest is of the bytes as they are stored.
		DisableCompression: true,
	}}
	for _, host := range options.PlainHTTP {
		if strings.Contains(host, "/") {
			return nil, fmt.Errorf("%q is not a registry's host; write it as HOST or HOST:PORT", host)
		}
		c.plain.Store(strings.ToLower(host), true)
	}
	return c, nil
}

// trustedRoots returns nil, which stands for the system's roots, if there is nothing to add.
func trustedRoots(files []string) (*x509.CertPool, error) {
	if len(files) == 0 {
		return nil, nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("cannot read the CA's certificate: %w", err)
		}
		if !roots.AppendCertsFromPEM([]byte(strings.TrimPrefix(string(data), "\ufeff"))) {
			return nil, fmt.Errorf("%s holds no certificate in PEM form; convert a DER file with: openssl x509 -inform der -in FILE", file)
		}
	}
	return roots, nil
}

// PullOptions makes go-containerregistry pull through this client.
func (c *Client) PullOptions() []remote.Option {
	return []remote.Option{
		remote.WithTransport(c), remote.WithAuthFromKeychain(keychain(c.options.AuthFiles)), remote.WithUserAgent(c.options.UserAgent),
		// The client has done all the retrying that is worth doing.
		remote.WithRetryBackoff(remote.Backoff{Steps: 1}),
	}
}
