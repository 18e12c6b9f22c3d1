package kube

import (
	"context"
	"encoding/json"
	"net/http"
)

// Submit adds an object to the list at an API path, and fills in what the server does, such as its name.
func (c *Client) Submit(ctx context.Context, list string, object any) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return c.do(ctx, http.MethodPost, list, "application/json", body, object)
}
