// Package kube is the node's one way to the API server: client-go's typed clients, and the kubeconfigs for them.
// Errors are apimachinery's, so test them with apierrors.
package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"hyperpack/internal/node/machine"
)

// maxResponse limits the answer of a server whose certificate is not verified. It is above etcd's limit on an object.
const maxResponse = 4 << 20

// Client talks to one API server as one user.
type Client struct {
	config *rest.Config
	http   *http.Client
	// served holds Discover's answers.
	served sync.Map
}

// New returns a client for a configuration.
func New(m *machine.Machine, config *rest.Config) (*Client, error) {
	client, err := m.Connect(config)
	if err != nil {
		return nil, err
	}
	if config.Insecure {
		client.Transport = sizeLimit{client.Transport}
	}
	return ForHTTPClient(config.Host, client)
}

// ForHTTPClient returns a client that sends its requests through one that already has the credentials.
func ForHTTPClient(server string, client *http.Client) (*Client, error) {
	// The callers pace themselves, and print their own messages.
	config := &rest.Config{Host: server, QPS: -1, WarningHandler: rest.NoWarnings{}}
	if _, _, err := rest.DefaultServerUrlFor(config); err != nil {
		return nil, err
	}
	return &Client{config: config, http: client}, nil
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

// As calls do with the client of a kubeconfig.
func As(m *machine.Machine, kubeconfig string, do func(*Client) error) error {
	client, err := FromFile(m, kubeconfig)
	if err != nil {
		return err
	}
	defer client.Close()
	return do(client)
}

// Close drops the client's idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// REST returns the client of one API group, for subresources such as a pod's log.
func (c *Client) REST(group schema.GroupVersion) rest.Interface {
	config := *c.config
	config.GroupVersion, config.APIPath, config.NegotiatedSerializer = &group, "/apis", codecs()
	if group.Group == "" {
		config.APIPath = "/api"
	}
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	return must(rest.RESTClientForConfigAndClient(&config, c.http))
}

// must is for client-go's constructors. Only a bad server URL makes them fail, and ForHTTPClient has checked it.
func must[T any](client T, err error) T {
	if err != nil {
		panic(err)
	}
	return client
}

// Raw returns the answer at a path that is not an object's, such as /readyz or a kubelet's through the proxy.
func (c *Client) Raw(ctx context.Context, path string) ([]byte, error) {
	result := c.REST(schema.GroupVersion{}).Get().RequestURI(path).SetHeader("Accept", "application/json, */*").MaxRetries(0).Do(ctx)
	body, _ := result.Raw()
	return body, result.Error()
}

// Version returns the API server's version.
func (c *Client) Version(ctx context.Context) (string, error) {
	var server version.Info
	body, err := c.Raw(ctx, "/version")
	if err == nil {
		err = json.Unmarshal(body, &server)
	}
	return server.GitVersion, err
}

// StatusCode returns the HTTP status with which the server refused a request, or 0 if err is not its answer.
func StatusCode(err error) int {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return int(status.Status().Code)
	}
	return 0
}

// IgnoreNotFound returns err, unless it says that the object does not exist.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// sizeLimit keeps an unverified server from filling the node's memory, since client-go reads a whole answer.
type sizeLimit struct{ next http.RoundTripper }

func (l sizeLimit) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := l.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxResponse+1))
	if err != nil {
		return nil, err
	}
	if len(body) > maxResponse {
		return nil, fmt.Errorf("the answer is larger than %d MiB; check that this address is the API server's", maxResponse>>20)
	}
	limited := *response
	limited.Body = io.NopCloser(bytes.NewReader(body))
	return &limited, nil
}
