package rotation

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/keyutil"

	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// keyIDs returns what tokens call these public keys.
func keyIDs(publicPEM string) (ids []string, err error) {
	keys, err := keyutil.ParsePublicKeysPEM([]byte(publicPEM))
	for _, key := range keys {
		der, err := x509.MarshalPKIXPublicKey(key)
		if err != nil {
			return nil, err
		}
		sum := sha256.Sum256(der)
		ids = append(ids, base64.RawURLEncoding.EncodeToString(sum[:]))
	}
	return ids, err
}

// isSignedBy reports whether a text is a token that names one of these keys.
func isSignedBy(text string, ids []string) bool {
	encoded, _, _ := strings.Cut(text, ".")
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	var header struct {
		KeyID string `json:"kid"`
	}
	return err == nil && json.Unmarshal(decoded, &header) == nil && slices.Contains(ids, header.KeyID)
}

// CheckPodsTokens fails while a pod on this node has a token of a retired key. A kubelet that starts replaces them all.
func CheckPodsTokens(m *machine.Machine, kubeletDir string, retired []string) error {
	if len(retired) == 0 {
		return nil
	}
	pods := path.Join(kubeletDir, "pods")
	for _, volume := range m.Glob(pods + "/*/volumes/kubernetes.io~projected/*/..data") {
		old := false
		// The slash follows the link. The kubelet may remove any of these files meanwhile.
		_ = filepath.WalkDir(m.Path(volume)+"/", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				old = old || isSignedBy(m.Text(strings.TrimPrefix(name, m.Root)), retired)
			}
			return nil
		})
		if old {
			uid, _, _ := strings.Cut(strings.TrimPrefix(volume, pods+"/"), "/")
			return fmt.Errorf("the pod with the UID %s still has a token of the old key; if that lasts, delete the pod", uid)
		}
	}
	return nil
}

// reissueStoredTokens empties each Secret that holds a token of a retired key. The controller manager fills it again.
func reissueStoredTokens(ctx context.Context, admin *kube.Client, retired []string) error {
	secrets, err := admin.Secrets(metav1.NamespaceAll).All(ctx, metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeServiceAccountToken)})
	for _, secret := range secrets {
		if !isSignedBy(string(secret.Data[corev1.ServiceAccountTokenKey]), retired) {
			continue
		}
		if err := kube.IgnoreNotFound(admin.Secrets(secret.Namespace).Merge(ctx, secret.Name, `{"data":{"token":null}}`)); err != nil {
			return fmt.Errorf("replacing the token in the Secret %s/%s: %w; delete that Secret, and make it again", secret.Namespace, secret.Name, err)
		}
	}
	return err
}
