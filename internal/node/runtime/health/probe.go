// Package health says how a node's servers stand, and why one does not.
package health

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// Probe asks a server's health endpoint. An empty URL passes.
func Probe(ctx context.Context, m *machine.Machine, url string) error {
	if url == "" {
		return nil
	}
	// This sends no secret and stays on the machine, where most servers have a self-signed certificate.
	response, err := m.Request(ctx, &rest.Config{TLSClientConfig: rest.TLSClientConfig{Insecure: true}}, http.MethodGet, url)
	if err != nil {
		return err
	}
	// A server with --anonymous-auth=false tells us no more than that it answers.
	if response.Code == http.StatusOK || response.Code == http.StatusUnauthorized {
		return nil
	}
	var failing string
	for line := range strings.Lines(string(response.Body)) {
		if check, failed := strings.CutPrefix(line, "[-]"); failed && failing == "" {
			failing = ": " + strings.TrimSpace(check)
		}
	}
	return fmt.Errorf("%s answers %s%s", url, response.Status, failing)
}

// Registered returns the Node of this name, as the kubelet sees it. It does not wait long for the answer.
func Registered(ctx context.Context, m *machine.Machine, name string) (*corev1.Node, error) {
	if _, err := os.Stat(m.Path(component.KubeletKubeconfig)); err != nil {
		return nil, err
	}
	client, err := kube.FromFile(m, component.KubeletKubeconfig)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return machine.Ask(ctx, func(ctx context.Context) (*corev1.Node, error) { return client.Node(ctx, name) })
}

// Pressure returns why a Node, though it may be Ready, takes no new pod; or nil.
func Pressure(node *corev1.Node) error {
	for _, condition := range node.Status.Conditions {
		if strings.HasSuffix(string(condition.Type), "Pressure") && condition.Status == corev1.ConditionTrue {
			return fmt.Errorf("it takes no new pod: %s", condition.Message)
		}
	}
	return nil
}
