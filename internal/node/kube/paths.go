package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The requests in this file take API paths. New code uses the typed clients.

// StatusError is an answer other than success.
type StatusError struct {
	Code    int
	Message string
}

func (r *StatusError) Error() string { return fmt.Sprintf("%s (HTTP %d)", r.Message, r.Code) }

// Refused reports whether err is an answer with this status.
func Refused(err error, code int) bool {
	return StatusCode(err) == code
}

// Status lets apierrors read it.
func (r *StatusError) Status() metav1.Status {
	return metav1.Status{Code: int32(r.Code), Message: r.Message}
}

// Get decodes the object at an API path.
func (c *Client) Get(ctx context.Context, path string, into any) error {
	return c.do(ctx, http.MethodGet, path, "", nil, into)
}

// Apply creates the object at an API path, or sets the fields that it has.
func (c *Client) Apply(ctx context.Context, path string, object any) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return c.do(ctx, http.MethodPatch, path+"?fieldManager=hyperkube&force=true", "application/apply-patch+yaml", body, &struct{}{})
}

// Replace writes an object over the one at an API path.
func (c *Client) Replace(ctx context.Context, path string, object any) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return c.do(ctx, http.MethodPut, path, "application/json", body, &struct{}{})
}

// Delete removes the object at an API path, if there is one.
func (c *Client) Delete(ctx context.Context, path string) error {
	if err := c.do(ctx, http.MethodDelete, path, "", nil, &struct{}{}); !Refused(err, http.StatusNotFound) {
		return err
	}
	return nil
}

// Merge changes a built-in object by a strategic merge patch.
func (c *Client) Merge(ctx context.Context, path, patch string) error {
	return c.do(ctx, http.MethodPatch, path, "application/strategic-merge-patch+json", []byte(patch), &struct{}{})
}

func (c *Client) do(ctx context.Context, method, path, contentType string, body []byte, into any) error {
	request, err := http.NewRequestWithContext(ctx, method, c.server+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Accept", "application/json")
	if contentType != "" {
		request.Header.Set("Content-Type", contentType)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	decoder := json.NewDecoder(io.LimitReader(response.Body, maxResponse))
	if response.StatusCode/100 == 2 {
		return decoder.Decode(into)
	}
	status := metav1.Status{Message: http.StatusText(response.StatusCode)}
	_ = decoder.Decode(&status) // A proxy's answer is not a Status, and the code says enough.
	return &StatusError{response.StatusCode, status.Message}
}

// Create adds an object to the list at an API path. It is refused with a conflict if the name is taken.
func (c *Client) Create(ctx context.Context, list string, object any) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return c.do(ctx, http.MethodPost, list, "application/json", body, &struct{}{})
}

// DeleteIfSame removes the object at an API path, if there is one. It is refused with a conflict if that has another UID.
func (c *Client) DeleteIfSame(ctx context.Context, path string, uid types.UID) error {
	body, err := json.Marshal(metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &uid}})
	if err != nil {
		return err
	}
	if err := c.do(ctx, http.MethodDelete, path, "application/json", body, &struct{}{}); !Refused(err, http.StatusNotFound) {
		return err
	}
	return nil
}

// Submit adds an object to the list at an API path, and fills in what the server does, such as its name.
func (c *Client) Submit(ctx context.Context, list string, object any) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return c.do(ctx, http.MethodPost, list, "application/json", body, object)
}

// List returns every item, a page at a time, and the version of the list. The path ends in a query.
func List[Item any](ctx context.Context, c *Client, path string) (items []Item, version string, err error) {
	for next := ""; ; {
		var page struct {
			Metadata metav1.ListMeta
			Items    []Item
		}
		if err := c.Get(ctx, path+"&limit=50&continue="+url.QueryEscape(next), &page); err != nil {
			return nil, "", err
		}
		if items, next = append(items, page.Items...), page.Metadata.Continue; next == "" {
			return items, page.Metadata.ResourceVersion, nil
		}
	}
}

// AwaitChange returns when a list has changed since this version, or after limit.
func (c *Client) AwaitChange(ctx context.Context, path, version string, limit time.Duration) error {
	// The server ends the watch. The deadline is for one that is gone.
	ctx, cancel := context.WithTimeout(ctx, 2*limit)
	defer cancel()
	err := c.do(ctx, http.MethodGet,
		fmt.Sprintf("%s&watch=true&resourceVersion=%s&timeoutSeconds=%.0f", path, version, limit.Seconds()),
		"", nil, &struct{}{})
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// metadata opens a list or a watch for which the server leaves out all but each object's metadata.
func (c *Client) metadataAt(ctx context.Context, path, as string, read func(*json.Decoder) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.server+path, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Accept", "application/json;g=meta.k8s.io;v=v1;as="+as)
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return &StatusError{response.StatusCode, http.StatusText(response.StatusCode)}
	}
	return read(json.NewDecoder(response.Body))
}

// Names returns the sorted names in a list, and its version. The path ends in a query.
func (c *Client) Names(ctx context.Context, path string) (names []string, version string, err error) {
	var list struct {
		Metadata metav1.ListMeta
		Items    []struct{ Metadata struct{ Name string } }
	}
	err = c.metadataAt(ctx, path, "PartialObjectMetadataList", func(answer *json.Decoder) error { return answer.Decode(&list) })
	for _, item := range list.Items {
		names = append(names, item.Metadata.Name)
	}
	slices.Sort(names)
	return names, list.Metadata.ResourceVersion, err
}

// AwaitComingOrGoing returns when a list has gained or lost an object since this version, or after limit.
func (c *Client) AwaitComingOrGoing(ctx context.Context, path, version string, limit time.Duration) error {
	path = fmt.Sprintf("%s&watch=true&resourceVersion=%s&timeoutSeconds=%.0f", path, version, limit.Seconds())
	return c.metadataAt(ctx, path, "PartialObjectMetadata", func(events *json.Decoder) error {
		for {
			var event struct{ Type string }
			if err := events.Decode(&event); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil || event.Type != "MODIFIED" {
				return err
			}
		}
	})
}
