package join

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
		return nil, errors.New("the last part of KUBE_JOIN_TOKEN does not decrypt the cluster's keys; copy the whole line again")
	}
	var keys Keys
	if err := json.Unmarshal(plain, &keys); err != nil || keys.Format != keysFormat {
		return nil, errors.New("the token was made by a later release; install that one here")
	}
	return &keys, nil
}

// IssueForControlPlane is Issue for a token that also decrypts the keys. The cluster never sees the decryption key.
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
	secret := &corev1.Secret{ObjectMeta: named(systemNamespace, token.secretName())}
	if err := admin.Secrets(systemNamespace).Merge(ctx, secret.Name, string(patch)); err != nil {
		return token, err
	}
	holder := subject(rbacv1.UserKind, "system:bootstrap:"+token.ID)
	return token, applyOwned(ctx, admin, secret, mayRead(systemNamespace, "secrets", secret.Name, holder))
}

// applyOwned applies objects that the cluster is to delete together with their owner.
func applyOwned(ctx context.Context, admin *kube.Client, owner kube.Object, objects []kube.Object) error {
	found, err := admin.GetObject(ctx, owner)
	if err != nil {
		return err
	}
	apiVersion, kind := kube.KindOf(owner).ToAPIVersionAndKind()
	for _, object := range objects {
		object.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: found.GetName(), UID: found.GetUID()}})
	}
	return applyAll(ctx, admin, objects)
}

// Download is what a control plane downloads with its token.
type Download struct {
	// Offer has only Version and ExistingNode.
	Offer
	Keys     *Keys
	Settings *builtin.Settings
}

// FetchKeys is Fetch for a control plane.
func FetchKeys(ctx context.Context, m *machine.Machine, server string, token Token, nodeName string) (*Download, error) {
	client, _, err := connect(ctx, m, server, token)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	const command = "hyperkube node token --control-plane"
	secret, err := client.Secrets(systemNamespace).Get(ctx, token.secretName(), metav1.GetOptions{})
	if apierrors.IsForbidden(err) || err == nil && secret.Data[keysField] == nil {
		return nil, machine.Permanent(fmt.Errorf("token %s may not read the cluster's keys; get one from `%s`", token.ID, command))
	} else if err != nil {
		return nil, explain(err, token, command)
	}
	result := &Download{}
	if result.Keys, err = token.open(secret.Data[keysField]); err != nil {
		return nil, machine.Permanent(err)
	}
	if result.Settings, err = readSettings(ctx, client); err != nil {
		return nil, err
	}
	return result, result.readCluster(ctx, client, nodeName)
}
