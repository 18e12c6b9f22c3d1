package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// metadata opens a list or a watch for which the server leaves out all but each object's metadata.
func (c *Client) metadata(ctx context.Context, path, as string, read func(*json.Decoder) error) error {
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
	err = c.metadata(ctx, path, "PartialObjectMetadataList", func(answer *json.Decoder) error { return answer.Decode(&list) })
	for _, item := range list.Items {
		names = append(names, item.Metadata.Name)
	}
	slices.Sort(names)
	return names, list.Metadata.ResourceVersion, err
}

// AwaitComingOrGoing returns when a list has gained or lost an object since this version, or after limit.
func (c *Client) AwaitComingOrGoing(ctx context.Context, path, version string, limit time.Duration) error {
	path = fmt.Sprintf("%s&watch=true&resourceVersion=%s&timeoutSeconds=%.0f", path, version, limit.Seconds())
	return c.metadata(ctx, path, "PartialObjectMetadata", func(events *json.Decoder) error {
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
