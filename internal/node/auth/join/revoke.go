package join

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/node/kube"
)

// DeleteTokens ends the tokens that `node token` made for control planes, and with workers those for workers too.
func DeleteTokens(ctx context.Context, admin *kube.Client, workers bool) error {
	secrets := admin.Secrets(systemNamespace)
	tokens, err := secrets.All(ctx, metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeBootstrapToken)})
	for _, token := range tokens {
		ends := workers || strings.Contains(string(token.Data[groupsField]), controlPlaneGroup)
		if err == nil && ends && string(token.Data["description"]) == description {
			err = secrets.Remove(ctx, token.Name)
		}
	}
	return err
}

// PublishCA changes the CAs that cluster-info names.
func PublishCA(ctx context.Context, admin *kube.Client, caPEM []byte) error {
	info, err := clusterInfo(ctx, admin)
	if err != nil {
		return err
	}
	published, err := kube.DecodeKubeconfig([]byte(info.Data["kubeconfig"]))
	if err != nil || string(published.CA) == string(caPEM) {
		return err
	}
	return Publish(ctx, admin, published.Server, caPEM)
}
