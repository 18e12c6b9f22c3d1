package registry

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// resuming is a blob's download that carries on where it broke off. Whoever reads it checks the
// digest, so pieces that do not fit together are found out.
type resuming struct {
	client  *Client
	request *http.Request
	// body is nil after a failure.
	body   io.ReadCloser
	offset int64
}

func (r *resuming) Read(p []byte) (n int, err error) {
	ended := false
	err = r.client.retry.Do(r.request.Context(), label(r.request), func() (err error) {
		if r.body == nil {
			if r.body, err = r.reopen(); err != nil {
				return err
			}
		}
		n, err = r.body.Read(p)
		r.offset += int64(n)
		if ended = errors.Is(err, io.EOF); err == nil || ended {
			return nil
		}
		r.Close()
		if n > 0 {
			return nil
		}
		return err
	})
	if ended {
		return n, io.EOF
	}
	return n, err
}

func (r *resuming) reopen() (io.ReadCloser, error) {
	request := r.request.Clone(r.request.Context())
	request.Header.Set("Range", fmt.Sprintf("bytes=%d-", r.offset))
	response, err := r.client.exchange(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		// Ranges are optional for a registry.
		_, err = io.CopyN(io.Discard, response.Body, r.offset)
	} else if !strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", r.offset)) ||
		response.StatusCode != http.StatusPartialContent {
		err = fmt.Errorf("the registry answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	if err != nil {
		response.Body.Close()
		return nil, fmt.Errorf("the download broke off after %d bytes, and could not be resumed: %w", r.offset, err)
	}
	return response.Body, nil
}

func (r *resuming) Close() error {
	body := r.body
	if r.body = nil; body == nil {
		return nil
	}
	return body.Close()
}
