// Package mirrorproxy stands between containerd and the registry mirrors that must get no pull secret.
//
// containerd gives a pod's pull secret to any mirror that asks for a login, and has no setting against that.
// This proxy listens on loopback, passes on no credential and no request for one, and pulls anonymously.
package mirrorproxy

import (
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// Address has a port that is unassigned, and that only root can take.
	Address = "127.0.0.1:295"
	// MirrorsVariable holds the mirrors' API addresses in the proxy's environment, with spaces between them.
	MirrorsVariable = "HYPERKUBE_MIRRORS"
)

// URL returns where the proxy serves a mirror's API, such as http://mirror.example.com/v2.
func URL(api string) string { return "http://" + Address + prefixOf(api) }

func prefixOf(api string) string { return "/" + strings.Replace(api, "://", "/", 1) }

// Handler serves pulls from these APIs, and nothing else.
func Handler(apis []string, logger *log.Logger) (http.Handler, error) {
	upstreams := map[string]*url.URL{}
	for _, api := range apis {
		upstream, err := url.Parse(api)
		if err != nil {
			return nil, err
		}
		upstreams[prefixOf(upstream.Scheme+"://"+upstream.Host+upstream.Path)+"/"] = upstream
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DisableCompression = true
	// The client follows redirects itself, or their target could ask containerd for the secret.
	client := anonymous{&http.Client{Transport: transport}, logger}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			http.Error(w, "only pulls are served", http.StatusMethodNotAllowed)
			return
		}
		for prefix, upstream := range upstreams {
			if rest, ok := strings.CutPrefix(path.Clean(r.URL.Path), prefix); ok {
				target := &url.URL{Scheme: upstream.Scheme, Host: upstream.Host, Path: upstream.Path + "/" + rest, RawQuery: r.URL.RawQuery}
				proxy := httputil.ReverseProxy{
					Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL = target }, Transport: client, ErrorLog: logger,
				}
				proxy.ServeHTTP(w, r)
				return
			}
		}
		http.Error(w, "KUBE_REGISTRY_MIRRORS has no such mirror", http.StatusNotFound)
	}), nil
}

// Serve returns when it finds itself idle, for which it looks once in each period. systemd starts it
// again for the next pull, with the binary and the host's CAs of that time.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, period time.Duration) error {
	var active atomic.Int64
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		active.Add(1)
		defer active.Add(-1)
		handler.ServeHTTP(w, r)
	})}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	for idle := false; !idle; {
		select {
		case err := <-failed:
			return err
		case <-ctx.Done():
			idle = true
		case <-time.After(period):
			idle = active.Load() == 0
		}
	}
	// A download that began just now is cut, and containerd resumes it. To wait for it would hold up every other.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if err := server.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}
