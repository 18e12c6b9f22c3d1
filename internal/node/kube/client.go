// Package kube makes the few API requests that a node needs, and the kubeconfigs for them.
package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"hyperpack/internal/node/machine"
)

// maxResponse is above etcd's limit on an object. A joining node reads from a server it does not yet trust.
const maxResponse = 4 << 20

// Client talks to one API server as one user.
type Client struct {
	server string
	http   *http.Client
}

// New returns a client for a configuration.
func New(m *machine.Machine, config *rest.Config) (*Client, error) {
	client, err := m.Connect(config)
	return &Client{server: config.Host, http: client}, err
}

// FromFile returns the client that a kubeconfig describes.
func FromFile(m *machine.Machine, path string) (*Client, error) {
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: m.Path(path)}).Load()
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return New(m, config)
}

// Close drops the client's connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// StatusError is an answer other than success.
type StatusError struct {
	Code    int
	Message string
}

func (r *StatusError) Error() string { return fmt.Sprintf("%s (HTTP %d)", r.Message, r.Code) }

// Refused reports whether err is an answer with this status.
func Refused(err error, code int) bool {
	var refusal *StatusError
	return errors.As(err, &refusal) && refusal.Code == code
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

// Node returns a Node.
func (c *Client) Node(ctx context.Context, name string) (*corev1.Node, error) {
	var node corev1.Node
	return &node, c.Get(ctx, "/api/v1/nodes/"+name, &node)
}

// LabelNode gives a Node a label.
func (c *Client) LabelNode(ctx context.Context, name, label, value string) error {
	return c.Merge(ctx, "/api/v1/nodes/"+name, fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, label, value))
}

// Merge changes a built-in object by a strategic merge patch.
func (c *Client) Merge(ctx context.Context, path, patch string) error {
	return c.do(ctx, http.MethodPatch, path, "application/strategic-merge-patch+json", []byte(patch), &struct{}{})
}

// Version returns the API server's.
func (c *Client) Version(ctx context.Context) (string, error) {
	var server struct{ GitVersion string }
	err := c.Get(ctx, "/version", &server)
	return server.GitVersion, err
}

// As calls do with the client of a kubeconfig.
func As(m *machine.Machine, kubeconfig string, do func(*Client) error) error {
	client, err := FromFile(m, kubeconfig)
	if err != nil {
		return err
	}
	defer client.Close()
	return do(client)
}

// NotReady returns why a Node is not Ready, or nil if it is.
func NotReady(node *corev1.Node) error {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			if condition.Status == corev1.ConditionTrue {
				return nil
			}
			return errors.New("not Ready: " + condition.Message)
		}
	}
	return errors.New("not Ready: it has not reported yet")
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
