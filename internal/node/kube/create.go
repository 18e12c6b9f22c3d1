package kube

import (
	"context"
	"encoding/json"
	"net/http"
)

// Create adds an object to the list at an API path. It is refused with a conflict if the name is taken.
func (c *Client) Create(ctx context.Context, list string, object any) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return c.do(ctx, http.MethodPost, list, "application/json", body, &struct{}{})
}
