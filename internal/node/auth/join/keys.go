package join

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/tls"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

const (
	// keysField is in the token's own Secret, so the keys go when the token does.
	keysField  = "hyperkube-keys"
	keysFormat = 1
	// secretsKey encrypts Secrets, on a cluster that has it.
	secretsKey = "encryption.yaml"
)

// sharedFiles are those in the PKI folder that a new control plane gets, in the order in which it writes them.
var sharedFiles = append([]string{secretsKey}, component.SharedKeys()...)

// Keys is what a control plane needs of its cluster.
type Keys struct {
	Format int `json:"format"`
	// Files holds sharedFiles by name.
	Files map[string][]byte `json:"files"`
	// Members holds the client URL of each member of etcd, by its name.
	Members    map[string]string `json:"members"`
	EtcdPrefix string            `json:"etcdPrefix"`
	// APIServerFlags names those in the KUBE_APISERVER_ARGS of the node that made the token.
	APIServerFlags []string `json:"apiServerFlags,omitempty"`
}

// ReadFiles fills Files from this node's.
func (k *Keys) ReadFiles(m *machine.Machine) error {
	k.Files = map[string][]byte{}
	for _, name := range sharedFiles {
		data, err := m.ReadFile(path.Join(component.PKIDir, name))
		if err == nil {
			k.Files[name] = data
		} else if name != secretsKey || !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// SharedPaths returns where a node keeps the files.
func SharedPaths() (paths []string) {
	for _, name := range sharedFiles {
		paths = append(paths, path.Join(component.PKIDir, name))
	}
	return paths
}

// Install returns the actions that give a node these files, and no other in their place.
func (k *Keys) Install() (actions []machine.Action) {
	for i, file := range SharedPaths() {
		write := machine.WriteFile{Path: file, Data: string(k.Files[sharedFiles[i]]), Mode: 0o600}
		if ext := path.Ext(file); ext == ".crt" || ext == ".pub" {
			write.Mode = 0o644
		}
		if write.Data == "" {
			actions = append(actions, machine.RemoveFile{Path: file})
		} else {
			actions = append(actions, write)
		}
	}
	return actions
}

func (t Token) cipher() (cipher.AEAD, error) {
	key, err := hex.DecodeString(string(t.Key))
	if err != nil {
		return nil, errors.New("the token's key is not hexadecimal")
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func (t Token) seal(keys Keys) ([]byte, error) {
	keys.Format = keysFormat
	plain, err := json.Marshal(keys)
	if err != nil {
		return nil, err
	}
	aead, err := t.cipher()
	if err != nil {
		return nil, err
	}
	return aead.Seal(nil, nil, plain, []byte(t.ID)), nil
}

func (t Token) open(sealed []byte) (*Keys, error) {
	aead, err := t.cipher()
	if err != nil {
		return nil, err
	}
	plain, err := aead.Open(nil, nil, sealed, []byte(t.ID))
	if err != nil {
		return nil, errors.New("the last part of KUBE_JOIN_TOKEN does not open the cluster's keys; copy the whole line again")
	}
	var keys Keys
	if err := json.Unmarshal(plain, &keys); err != nil || keys.Format != keysFormat {
		return nil, errors.New("the token was made by a later release; install that one here")
	}
	return &keys, nil
}

// IssueForControlPlane is Issue for a token that also opens the keys. The cluster never sees what opens them.
func IssueForControlPlane(ctx context.Context, admin *kube.Client, keys Keys, expires time.Time) (Token, error) {
	token, err := issue(ctx, admin, keys.Files["ca.crt"], expires, group, controlPlaneGroup)
	if err != nil {
		return token, err
	}
	key := make([]byte, 32)
	rand.Read(key)
	token.Key = kubeenv.Secret(hex.EncodeToString(key))
	sealed, err := token.seal(keys)
	if err != nil {
		return token, err
	}
	patch, err := json.Marshal(map[string]map[string][]byte{"data": {keysField: sealed}})
	if err != nil {
		return token, err
	}
	name := "bootstrap-token-" + token.ID
	if err := admin.Merge(ctx, secretsPath+name, string(patch)); err != nil {
		return token, err
	}
	holder := subject(rbacv1.UserKind, "system:bootstrap:"+token.ID)
	return token, applyOwned(ctx, admin, secretsPath+name, mayRead(systemNamespace, "secrets", name, holder))
}

// applyOwned applies objects that the cluster is to delete with the one at ownerPath.
func applyOwned(ctx context.Context, admin *kube.Client, ownerPath string, objects []object) error {
	var owner metav1.PartialObjectMetadata
	if err := admin.Get(ctx, ownerPath, &owner); err != nil {
		return err
	}
	patch, err := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {OwnerReferences: []metav1.OwnerReference{
		{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name, UID: owner.UID},
	}}})
	for _, each := range objects {
		if err == nil {
			err = admin.Apply(ctx, each.path, each.body)
		}
		if err == nil {
			err = admin.Merge(ctx, each.path, string(patch))
		}
	}
	return err
}

// Welcome is what a token gets a control plane.
type Welcome struct {
	// Offer has only the API server's version, and the namesake.
	Offer
	Keys     *Keys
	Settings *builtin.Settings
}

// FetchKeys is Fetch for a control plane.
func FetchKeys(ctx context.Context, m *machine.Machine, server string, token Token, nodeName string) (*Welcome, error) {
	client, _, err := connect(ctx, m, server, token)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	var secret corev1.Secret
	err = client.Get(ctx, secretsPath+"bootstrap-token-"+token.ID, &secret)
	var unverified *tls.CertificateVerificationError
	switch {
	case errors.As(err, &unverified):
		return nil, machine.Permanent(fmt.Errorf("%w; if this is the right server, "+
			"add the name to EXTRA_SANS there, and check both clocks", unverified))
	case kube.Refused(err, http.StatusUnauthorized):
		return nil, machine.Permanent(fmt.Errorf("token %s has expired or was deleted; "+
			"get a new one from `hyperkube node token --control-plane`", token.ID))
	case kube.Refused(err, http.StatusForbidden), err == nil && secret.Data[keysField] == nil:
		return nil, machine.Permanent(fmt.Errorf("token %s may not read the cluster's keys; "+
			"get one from `hyperkube node token --control-plane`", token.ID))
	case err != nil:
		return nil, err
	}
	welcome := &Welcome{}
	if welcome.Keys, err = token.open(secret.Data[keysField]); err != nil {
		return nil, machine.Permanent(err)
	}
	var stored corev1.ConfigMap
	if err := client.Get(ctx, builtin.SettingsPath, &stored); err != nil {
		return nil, err
	}
	if welcome.Settings, err = builtin.ReadSettings(&stored); err != nil {
		return nil, machine.Permanent(err)
	}
	if welcome.Version, err = client.Version(ctx); err != nil {
		return nil, err
	}
	if node, err := client.Node(ctx, nodeName); err == nil {
		welcome.ExistingNode = node
	} else if !kube.Refused(err, http.StatusNotFound) {
		return nil, err
	}
	return welcome, nil
}

// SettingsIfAny returns the cluster's settings, or nil if it stores none.
func SettingsIfAny(ctx context.Context, client *kube.Client) (*builtin.Settings, error) {
	var stored corev1.ConfigMap
	if err := client.Get(ctx, builtin.SettingsPath, &stored); kube.Refused(err, http.StatusNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	settings, err := builtin.ReadSettings(&stored)
	if err != nil {
		return nil, machine.Permanent(err)
	}
	return settings, nil
}
