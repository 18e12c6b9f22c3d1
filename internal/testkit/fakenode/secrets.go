package fakenode

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
)

const systemSecrets = "/api/v1/namespaces/kube-system/secrets"

// VersionSecrets lets the node create and replace Secrets in kube-system, with the API server's conflicts.
// before runs ahead of each such write, so that a test can have another node write first.
func (n *Node) VersionSecrets(before func(name string)) {
	connect := n.Connect
	n.Connect = func(config *rest.Config) (*http.Client, error) {
		client, err := connect(config)
		return &http.Client{Transport: secretWriter{n, client.Transport, before}}, err
	}
}

type secretWriter struct {
	*Node
	rest   http.RoundTripper
	before func(name string)
}

func (s secretWriter) RoundTrip(request *http.Request) (*http.Response, error) {
	if !strings.HasPrefix(request.URL.Path, systemSecrets) || request.Method != http.MethodPost && request.Method != http.MethodPut {
		return s.rest.RoundTrip(request)
	}
	var secret, old corev1.Secret
	if err := json.NewDecoder(request.Body).Decode(&secret); err != nil {
		return nil, err
	}
	s.before(secret.Name)
	defer s.enter()()
	response, path, size := httptest.NewRecorder(), systemSecrets+"/"+secret.Name, 0
	for _, value := range secret.Data {
		size += len(value)
	}
	switch s.Cluster.Get(path, &old); {
	case size > corev1.MaxSecretSize:
		response.WriteHeader(http.StatusUnprocessableEntity)
	case old.ResourceVersion != secret.ResourceVersion:
		response.WriteHeader(http.StatusConflict)
	default:
		version, _ := strconv.Atoi(old.ResourceVersion)
		secret.ResourceVersion = strconv.Itoa(version + 1)
		s.Cluster.Put(path, secret)
		s.Changes = append(s.Changes, "write "+path)
		response.Body.WriteString("{}")
	}
	return response.Result(), nil
}
