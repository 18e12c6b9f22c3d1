package record

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/kube"
)

// prober sends no secret and stays on this machine, where most servers have a self-signed certificate.
var prober = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}

// Probe asks a server's health endpoint. An empty URL passes.
func Probe(ctx context.Context, url string) error {
	if url == "" {
		return nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := prober.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// A server with --anonymous-auth=false tells us no more than that it answers.
	if response.StatusCode == http.StatusOK || response.StatusCode == http.StatusUnauthorized {
		return nil
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 16<<10))
	var failing string
	for line := range strings.Lines(string(body)) {
		if check, failed := strings.CutPrefix(line, "[-]"); failed && failing == "" {
			failing = ": " + strings.TrimSpace(check)
		}
	}
	return fmt.Errorf("%s answers %s%s", url, response.Status, failing)
}

// Log returns the command that shows the server's log.
func (s Server) Log() string {
	if s.Unit != "" {
		return "journalctl -u " + s.Name
	}
	return "tail /var/log/pods/kube-system_" + s.Name + "-*/*/*.log"
}

// Registered returns the Node of this name, as the kubelet sees it.
func Registered(ctx context.Context, name string) (*corev1.Node, error) {
	if _, err := os.Stat(component.KubeletKubeconfig); err != nil {
		return nil, err
	}
	client, err := kube.FromFile(component.KubeletKubeconfig)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return client.Node(ctx, name)
}
