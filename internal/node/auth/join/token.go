// Package join lets workers into a cluster: the token, what the control plane publishes for its
// holders, and what a worker does with it.
package join

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/kube"
)

const (
	// group is kubeadm's, so that a token also serves `kubeadm join`.
	group = "system:bootstrappers:kubeadm:default-node-token"
	// ownGroup takes its place in a cluster that kubeadm made, where all of that group's requests are approved.
	ownGroup = "system:bootstrappers:hyperkube"
	// controlPlaneGroup is that of the tokens that decrypt the cluster's keys.
	controlPlaneGroup = ownGroup + ":control-plane"

	description, groupsField = "Made by hyperkube node token", "auth-extra-groups"
)

// Group returns the group of a cluster's join tokens.
func Group(byKubeadm bool) string {
	if byKubeadm {
		return ownGroup
	}
	return group
}

// Token is a Kubernetes bootstrap token, and the hash by which its holder knows the cluster's CA.
type Token struct {
	ID     string
	Secret kubeenv.Secret
	// CAHash is the SHA-256 of the CA's public key in hex, as in kubeadm.
	CAHash string
	// Key, in a control plane's token, decrypts the cluster's keys.
	Key kubeenv.Secret
}

var tokenPattern = regexp.MustCompile(`^([a-z0-9]{6})\.([a-z0-9]{16})\.([0-9a-f]{64})(?:\.([0-9a-f]{64}))?$`)

// Parse reads what Text returns. Its error never quotes the token.
func Parse(text kubeenv.Secret) (Token, error) {
	match := tokenPattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(string(text))))
	if match == nil {
		return Token{}, errors.New("KUBE_JOIN_TOKEN must be the whole line that `hyperkube node token` prints " +
			"on the control-plane node: 6, 16 and 64 characters, and 64 more for a control plane, with dots between")
	}
	return Token{ID: match[1], Secret: kubeenv.Secret(match[2]), CAHash: match[3], Key: kubeenv.Secret(match[4])}, nil
}

// Text returns the value of KUBE_JOIN_TOKEN.
func (t Token) Text() string {
	return strings.TrimSuffix(t.Bootstrap()+"."+t.CAHash+"."+string(t.Key), ".")
}

// Bootstrap returns the part that the API server knows.
func (t Token) Bootstrap() string { return t.ID + "." + string(t.Secret) }

// Issue registers a new token with the cluster whose CA is in caPEM.
func Issue(ctx context.Context, admin *kube.Client, caPEM []byte, expires time.Time, byKubeadm bool) (Token, error) {
	if byKubeadm {
		if err := applyAll(ctx, admin, kubeadmRights()); err != nil {
			return Token{}, err
		}
	}
	return issue(ctx, admin, caPEM, expires, Group(byKubeadm))
}

func issue(ctx context.Context, admin *kube.Client, caPEM []byte, expires time.Time, groups ...string) (Token, error) {
	cas, err := cert.ParseCertsPEM(caPEM)
	if err != nil {
		return Token{}, err
	}
	random := strings.ToLower(rand.Text())
	token := Token{ID: random[:6], Secret: kubeenv.Secret(random[6:22]), CAHash: keyHash(cas[0].RawSubjectPublicKeyInfo)}
	secret := corev1.Secret{Type: corev1.SecretTypeBootstrapToken, StringData: map[string]string{
		"description": description, "expiration": expires.UTC().Format(time.RFC3339),
		"token-id": token.ID, "token-secret": string(token.Secret), groupsField: strings.Join(groups, ","),
		"usage-bootstrap-authentication": "true", "usage-bootstrap-signing": "true",
	}}
	secret.ObjectMeta = named(systemNamespace, token.secretName())
	return token, admin.ApplyObject(ctx, &secret)
}

func (t Token) secretName() string { return "bootstrap-token-" + t.ID }

func keyHash(publicKey []byte) string { return fmt.Sprintf("%x", sha256.Sum256(publicKey)) }

// trusted returns the one certificate in caPEM that the token names. Any other could be an impostor's.
func (t Token) trusted(caPEM []byte) ([]byte, bool) {
	cas, _ := cert.ParseCertsPEM(caPEM)
	for _, ca := range cas {
		if keyHash(ca.RawSubjectPublicKeyInfo) == t.CAHash {
			return pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: ca.Raw}), true
		}
	}
	return nil, false
}
