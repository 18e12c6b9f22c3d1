package fetch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"hyperpack/internal/lib/retry"
)

// defaultTransport leaves compression off, because a digest is of the bytes as they are stored.
var defaultTransport http.RoundTripper = &http.Transport{
	Proxy:               http.ProxyFromEnvironment,
	DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
	TLSHandshakeTimeout: 10 * time.Second,
	IdleConnTimeout:     30 * time.Second,
	MaxIdleConnsPerHost: 8,
	DisableCompression:  true,
}

// download is the state that one request's attempts share.
type download struct {
	Request
	transport http.RoundTripper
	stall     time.Duration
	reported  int64
}

func (d *download) attempt(ctx context.Context, destination io.Writer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(d.stall, func() { cancel(fmt.Errorf("the server sent nothing for %s", d.stall)) })
	defer watchdog.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, d.URL, nil)
	if err != nil {
		return networkFailure(ctx, err)
	}
	response, err := (&http.Client{Transport: cmp.Or(d.transport, defaultTransport)}).Do(request)
	if err != nil {
		return networkFailure(ctx, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return statusFailure(response)
	}
	tooLarge := fmt.Errorf("%w: the limit is %d bytes", ErrTooLarge, d.MaxSize)
	if response.ContentLength > d.MaxSize {
		return tooLarge
	}

	// Not io.Copy: a failed read is worth another attempt, and a failed write is not.
	hash, buffer := sha256.New(), make([]byte, 64<<10)
	for size, readErr := int64(0), error(nil); !errors.Is(readErr, io.EOF); {
		if readErr != nil {
			return networkFailure(ctx, fmt.Errorf("the transfer broke off after %d bytes: %w", size, readErr))
		}
		watchdog.Reset(d.stall)
		var n int
		n, readErr = response.Body.Read(buffer)
		if size += int64(n); size > d.MaxSize {
			return tooLarge
		}
		hash.Write(buffer[:n])
		if _, err := destination.Write(buffer[:n]); err != nil {
			return err
		}
		if size > d.reported && d.Advance != nil {
			d.Advance(size - d.reported)
			d.reported = size
		}
	}
	if sum := hex.EncodeToString(hash.Sum(nil)); d.SHA256 != "" && !strings.EqualFold(sum, d.SHA256) {
		return &retry.Transient{Err: fmt.Errorf("%w: got %s, expected %s", ErrChecksum, sum, d.SHA256), Costly: true}
	}
	return nil
}

func networkFailure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return &retry.Transient{Err: context.Cause(ctx), Costly: true}
	}
	// url.Error repeats the address, query and all.
	var withAddress *url.Error
	if errors.As(err, &withAddress) {
		err = withAddress.Err
	}
	var untrusted *tls.CertificateVerificationError
	if errors.As(err, &untrusted) {
		return fmt.Errorf("%w; for a private CA, name its certificate in SSL_CERT_FILE", err)
	}
	var network net.Error
	return &retry.Transient{Err: err, Costly: errors.As(err, &network) && network.Timeout()}
}

func statusFailure(response *http.Response) error {
	code := response.StatusCode
	err := fmt.Errorf("the server answered %d %s", code, http.StatusText(code))
	switch {
	case code == http.StatusNotFound || code == http.StatusGone:
		return fmt.Errorf("%w (HTTP %d)", ErrNotFound, code)
	case code == http.StatusRequestTimeout || code == http.StatusTooManyRequests || code >= 500:
		return &retry.Transient{Err: err, After: retry.After(response.Header)}
	}
	return err
}
