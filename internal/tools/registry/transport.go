package registry

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"hyperpack/internal/lib/oci"
	"hyperpack/internal/lib/retry"
)

// RoundTrip sends a request, again and again if need be. One whose body cannot be sent twice is
// tried once, and its caller may start over.
func (c *Client) RoundTrip(request *http.Request) (response *http.Response, err error) {
	if request.Body != nil && request.GetBody == nil {
		return c.exchange(request)
	}
	err = c.retry.Do(request.Context(), label(request), func() (err error) {
		response, err = c.exchange(request) //nolint:bodyclose // The caller closes it.
		return err
	})
	if err == nil && isBlob(request, response) {
		response.Body = &resuming{client: c, request: request, body: response.Body}
	}
	return response, err
}

func label(request *http.Request) string {
	return request.Method + " " + request.URL.Host + request.URL.Path
}

// blobAddress goes by the end of a path, since "blobs" may be part of a repository's name.
var blobAddress = regexp.MustCompile(`/blobs/[^/]+:[^/]+$`)

// isBlob reports whether a response carries a blob, be it from the storage that a registry redirects to.
func isBlob(request *http.Request, response *http.Response) bool {
	for request.Response != nil {
		request = request.Response.Request
	}
	return request.Method == http.MethodGet && response.StatusCode/100 == 2 && blobAddress.MatchString(request.URL.Path)
}

// exchange makes one try. It reads any answer but a blob to its end, so that a cut one is tried again.
func (c *Client) exchange(request *http.Request) (*http.Response, error) {
	response, err := c.sendByAllowedScheme(request)
	if err != nil || isBlob(request, response) {
		return response, err
	}
	defer response.Body.Close()
	if code := response.StatusCode; code == http.StatusRequestTimeout || code == http.StatusTooManyRequests ||
		code >= 500 && code != http.StatusNotImplemented {
		// The caller knows the request, and a page of HTML from a proxy would only bury the status.
		cause := fmt.Errorf("the registry answered %d %s", code, http.StatusText(code))
		if detailed := (*transport.Error)(nil); errors.As(transport.CheckError(response), &detailed) && len(detailed.Errors) > 0 {
			cause = fmt.Errorf("%w: %.200q", cause, cmp.Or(detailed.Errors[0].Message, string(detailed.Errors[0].Code)))
		}
		return nil, &retry.Transient{Err: cause, After: retry.After(response.Header)}
	}
	answer, err := io.ReadAll(io.LimitReader(response.Body, oci.MaxDocument+1))
	if err != nil {
		return nil, err
	} else if len(answer) > oci.MaxDocument {
		return nil, fmt.Errorf("the answer is larger than %d MiB, which no manifest is; "+
			"check that this is a registry's address", oci.MaxDocument>>20)
	}
	// Clients are to ignore a media type's parameters, and go-containerregistry compares the whole header.
	if mediaType, _, found := strings.Cut(response.Header.Get("Content-Type"), ";"); found {
		response.Header.Set("Content-Type", strings.TrimSpace(mediaType))
	}
	whole := *response
	whole.Body = io.NopCloser(bytes.NewReader(answer))
	return &whole, nil
}

// sendByAllowedScheme has the last word on plain HTTP. go-containerregistry would fall back to it
// for any private address, and a registry may name any address in a redirect.
func (c *Client) sendByAllowedScheme(request *http.Request) (*http.Response, error) {
	host, scheme := strings.ToLower(request.URL.Host), request.URL.Scheme
	local := isLoopback(request.URL.Hostname())
	refusal := fmt.Errorf("plain HTTP to %s would let others read passwords and change images; "+
		"if you trust the network, allow it with --plain-http", host)
	if _, plain := c.plain.Load(host); plain {
		scheme = "http"
	} else if scheme == "http" && !local {
		return nil, advised{refusal}
	}
	response, err := c.send(request, scheme)
	if header := (tls.RecordHeaderError{}); !errors.As(err, &header) || string(header.RecordHeader[:]) != "HTTP/" {
		return response, err
	} else if !local {
		return nil, advised{fmt.Errorf("the registry does not speak TLS, and %w", refusal)}
	}
	c.plain.Store(host, true)
	return c.send(request, "http")
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

// send ends a request once no byte has moved, in either direction, for too long.
func (c *Client) send(original *http.Request, scheme string) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(original.Context())
	stalled := &retry.Transient{Err: fmt.Errorf("nothing moved for %s", c.options.Stall), Costly: true}
	dog := &watchdog{ctx: ctx, cancel: cancel, stall: c.options.Stall, timer: time.AfterFunc(c.options.Stall, func() { cancel(stalled) })}
	request := original.Clone(ctx)
	request.URL.Scheme = scheme
	if request.GetBody != nil {
		var err error
		if request.Body, err = request.GetBody(); err != nil {
			dog.stop()
			return nil, err
		}
	} else if request.Body != nil {
		request.Body = sentBody{request.Body, dog}
	}
	response, err := c.network.RoundTrip(request)
	if err != nil {
		defer dog.stop()
		return nil, c.classify(ctx, request.URL.Host, err)
	}
	c.reached.Store(request.URL.Host, true)
	dog.timer.Stop()
	response.Body = receivedBody{response.Body, dog}
	return response, nil
}

// classify tells the failures that may pass from those that the user must fix.
func (c *Client) classify(ctx context.Context, host string, err error) error {
	_, reached := c.reached.Load(host)
	var untrusted *tls.CertificateVerificationError
	var network *net.OpError
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.As(err, &untrusted):
		return advised{fmt.Errorf("%w; for a private CA, name its certificate with --ca-file", err)}
	case errors.As(err, &tls.RecordHeaderError{}):
		return err
	case errors.As(err, &network) && network.Op == "dial" && !reached:
		// A mistyped address is far likelier than a registry that is just restarting.
		return advised{fmt.Errorf("%w; check the registry's address", err)}
	}
	return &retry.Transient{Err: err}
}

// advised is a failure whose message says what to do.
type advised struct{ error }

type watchdog struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	stall  time.Duration
	timer  *time.Timer
}

func (w *watchdog) stop() {
	w.timer.Stop()
	w.cancel(nil)
}

// sentBody is read whenever the connection has taken what came before.
type sentBody struct {
	io.ReadCloser
	dog *watchdog
}

func (b sentBody) Read(p []byte) (int, error) {
	b.dog.timer.Reset(b.dog.stall)
	return b.ReadCloser.Read(p)
}

// receivedBody counts only the time spent waiting for the registry, and not a slow reader's.
type receivedBody struct {
	io.ReadCloser
	dog *watchdog
}

func (b receivedBody) Read(p []byte) (int, error) {
	b.dog.timer.Reset(b.dog.stall)
	n, err := b.ReadCloser.Read(p)
	b.dog.timer.Stop()
	switch {
	case err == nil || errors.Is(err, io.EOF):
		return n, err
	case b.dog.ctx.Err() != nil:
		return n, context.Cause(b.dog.ctx)
	}
	return n, &retry.Transient{Err: fmt.Errorf("the answer broke off: %w", err)}
}

func (b receivedBody) Close() error {
	defer b.dog.stop()
	return b.ReadCloser.Close()
}
