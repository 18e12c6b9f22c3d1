package kube

import (
	"context"
	"encoding/json"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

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
