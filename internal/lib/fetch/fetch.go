// Package fetch downloads over HTTP from servers that may be down, slow or wrong.
package fetch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"hyperpack/internal/lib/retry"
)

// The failures that callers tell apart with errors.Is.
var (
	ErrNotFound = errors.New("not found")
	ErrChecksum = errors.New("wrong SHA-256")
	ErrTooLarge = errors.New("too large")
)

const (
	defaultAttempts = 4
	defaultBackoff  = 250 * time.Millisecond
	defaultStall    = 30 * time.Second
	// maxWait caps what a server's Retry-After can ask for.
	maxWait = 30 * time.Second
)

// Client downloads with retries. The zero value is ready to use.
type Client struct {
	// Transport defaults to one that honours the usual proxy variables and gives up connecting after 5 s.
	Transport http.RoundTripper
	// Attempts is the most requests made for one download (4).
	Attempts int
	// Backoff is the first wait between attempts (250 ms); it doubles each time.
	Backoff time.Duration
	// Stall is how long a server may send nothing (30 s).
	Stall time.Duration
	// Notef, if set, is told of each retry.
	Notef func(format string, args ...any)
}

// Request is one thing to download.
type Request struct {
	// URL is http or https. A password or query in it never appears in a message.
	URL string
	// MaxSize is the most bytes accepted. It is required.
	MaxSize int64
	// SHA256 is the expected digest in hex, where one is known.
	SHA256 string
	// Advance, if set, is told of new bytes. What a retry fetches again is not counted twice.
	Advance func(bytes int64)
}

// File downloads to path, whose folder must exist. The file appears only when whole and checked.
func (c Client) File(ctx context.Context, request Request, path string) error {
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o644))
	if err != nil {
		return err
	}
	defer pending.Cleanup() //nolint:errcheck // The download's own error is the one to report.
	err = c.get(ctx, request, func() (io.Writer, error) {
		_, err := pending.Seek(0, io.SeekStart)
		return pending, errors.Join(err, pending.Truncate(0))
	})
	if err != nil {
		return err
	}
	return pending.CloseAtomicallyReplace()
}

// Bytes downloads into memory.
func (c Client) Bytes(ctx context.Context, request Request) ([]byte, error) {
	var buffer bytes.Buffer
	err := c.get(ctx, request, func() (io.Writer, error) {
		buffer.Reset()
		return &buffer, nil
	})
	if err != nil {
		return nil, err
	}
	return buffer.Bytes(), nil
}

// get makes attempts until one succeeds or another would not help. rewind gives an empty destination.
func (c Client) get(ctx context.Context, request Request, rewind func() (io.Writer, error)) error {
	if err := CheckURL(request.URL); err != nil {
		return err
	}
	download := download{Request: request, transport: c.Transport, stall: cmp.Or(c.Stall, defaultStall)}
	policy := retry.Policy{
		Attempts: cmp.Or(c.Attempts, defaultAttempts), Backoff: cmp.Or(c.Backoff, defaultBackoff),
		MaxWait: maxWait, Notef: c.Notef,
	}
	err := policy.Do(ctx, Redact(request.URL), func() error {
		destination, err := rewind()
		if err != nil {
			return err
		}
		return download.attempt(ctx, destination)
	})
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%s: %w", Redact(request.URL), err)
	}
	return err
}

// CheckURL refuses an address that a Client cannot download from.
func CheckURL(address string) error {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return fmt.Errorf("%s is not an address of the form http://HOST/PATH or https://HOST/PATH", Redact(address))
	}
	return nil
}

// Redact returns the address without the parts that may hold a secret: user, password and query.
func Redact(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Opaque != "" {
		// Where the password ends is unknown in an address that does not parse.
		return "the URL given"
	}
	return (&url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path}).String()
}
