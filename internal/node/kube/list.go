package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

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
