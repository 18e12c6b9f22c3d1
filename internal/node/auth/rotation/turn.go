package rotation

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/encryption"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/auth/serving"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// signingLimit is how long a worker waits for a certificate before it tries afresh.
const signingLimit = time.Minute

// TakeTurn records what set-up is to change, if this Node has a turn that it has not begun.
func TakeTurn(ctx context.Context, m *machine.Machine, client *kube.Client, node *corev1.Node, controlPlane bool) error {
	turn := node.Annotations[TurnAnnotation]
	if turn == "" || turn == node.Annotations[DoneAnnotation] {
		return nil
	}
	own, err := state.RotationFile.Read(m)
	if err != nil || own.InTurn() && own.ID+"/"+own.Stage == turn {
		return err
	}
	// Whoever may edit a Node writes the annotation, so it only says when to look.
	r, err := machine.Ask(ctx, func(ctx context.Context) (*Rotation, error) { return Read(ctx, client) })
	if err != nil || !r.UnderWay() || r.turn() != turn {
		return err
	}
	c := changes{m: m, Rotation: r}
	if controlPlane {
		err = c.forControlPlane(ctx, client)
	} else {
		err = c.forWorker(ctx, node.Name)
	}
	if err != nil {
		return fmt.Errorf("rotating %s: %w", r.Names(), err)
	}
	next := state.Rotation{ID: r.ID, Stage: string(r.Stage), Pending: &c.RotationChanges, FormerCAs: own.FormerCAs, SecretsKey: own.SecretsKey}
	if r.Has(SecretsKey) && r.Stage.Reached(Sign) {
		next.SecretsKey = r.secretsKeyName()
	}
	if r.Stage == Renew {
		c.Restart, next.RetiredKeyIDs = state.Union(c.Restart, component.Kubelet), r.RetiredKeyIDs
	}
	if r.Has(CA) {
		next.RestartMonitor = r.Stage.Reached(Renew)
		for _, ca := range pki.Certificates(m.Text(component.CAFile)) {
			if text := pki.Encode(ca); !strings.Contains(next.FormerCAs, text) {
				next.FormerCAs += text
			}
		}
	}
	return state.RotationFile.Write(m, next)
}

// changes works out a stage from the files as they are, whichever earlier stage those are of.
type changes struct {
	m *machine.Machine
	*Rotation
	state.RotationChanges
}

func (c *changes) write(path, text string, mode fs.FileMode) {
	if text != c.m.Text(path) {
		c.Files = append(c.Files, state.RotatedFile{Path: path, Data: text, Mode: mode})
	}
}

func (c *changes) newCA(name string) (*x509.Certificate, error) {
	certs := pki.Certificates(c.CAs[name])
	if len(certs) != 1 {
		return nil, fmt.Errorf("the new %s is damaged; %s", name, startAgain)
	}
	return certs[0], nil
}

// bundle returns the text of a CA's certificate file at this stage.
func (c *changes) bundle(name string) (string, error) {
	fresh, err := c.newCA(name)
	if err != nil {
		return "", err
	}
	held := pki.Certificates(c.m.Text(certFile(name)))
	if len(held) == 0 {
		return "", fmt.Errorf("%s is gone or damaged; see `hyperkube node check`", certFile(name))
	}
	old := slices.DeleteFunc(slices.Clone(held), func(ca *x509.Certificate) bool { return pki.SameKey(ca, fresh) })
	switch {
	case c.Stage == Drop:
		return pki.Encode(fresh), nil
	// A restore may have left the files ahead of the ConfigMap, and the first certificate must stay that of the key.
	case c.Stage == Trust && !pki.SameKey(held[0], fresh):
		return pki.Encode(old...) + pki.Encode(fresh), nil
	}
	return pki.Encode(fresh) + pki.Encode(old...), nil
}

func (c *changes) forControlPlane(ctx context.Context, admin *kube.Client) error {
	if err := c.checkControlPlane(c.m); err != nil {
		return err
	}
	keys, err := c.fetchKeys(ctx, admin)
	if err != nil {
		return err
	}
	writeKey := func(path string) {
		if text := keys.Files[path]; text != "" && c.Stage.Reached(Sign) {
			c.write(path, text, 0o600)
		}
	}
	if c.Has(SecretsKey) {
		use := map[Stage]encryption.Use{Trust: encryption.Read, Sign: encryption.Write, Renew: encryption.Write, Drop: encryption.Only}[c.Stage]
		text, err := encryption.WithKey(c.m, encryption.Key{Name: c.secretsKeyName(), Secret: keys.Secrets}, use)
		if err != nil {
			return err
		}
		if old := c.m.Text(component.EncryptionFile); c.Stage == Drop && old != text {
			c.RetiredSecretsKey = old
		}
		c.write(component.EncryptionFile, text, 0o600)
	}
	if c.Has(ServiceAccountKey) {
		if held := c.m.Text(accountPublicKeys); c.Stage == Drop {
			c.write(accountPublicKeys, c.ServiceAccountKey, 0o644)
		} else if !strings.Contains(held, c.ServiceAccountKey) {
			c.write(accountPublicKeys, strings.TrimSpace(held)+"\n"+c.ServiceAccountKey, 0o644)
		}
		writeKey(accountKey)
	}
	if !c.Has(CA) {
		return nil
	}
	for _, name := range caNames {
		text, err := c.bundle(name)
		if err != nil {
			return err
		}
		c.write(certFile(name), text, 0o644)
		writeKey(keyFile(name))
	}
	if c.Stage == Renew {
		// Another control plane's controller manager may have signed them while it had the old key.
		c.Remove = []string{pki.KubeletCertificate, serving.File(state.ServerFlags(c.m, component.Kubelet))}
	}
	return nil
}

// fetchKeys returns none on a control plane that has the new CA's key, and so all the others.
func (c *changes) fetchKeys(ctx context.Context, admin *kube.Client) (privateKeys, error) {
	if held, err := pki.LoadPair(c.m.Path(component.CAFile), c.m.Path(keyFile(clusterCA))); err != nil {
		return privateKeys{}, fmt.Errorf("%s: %w", component.CAFile, err)
	} else if fresh, err := c.newCA(clusterCA); err == nil && pki.SameKey(held, fresh) {
		return privateKeys{}, nil
	}
	secret, err := machine.Ask(ctx, func(ctx context.Context) (*corev1.Secret, error) {
		return admin.Secrets(metav1.NamespaceSystem).Find(ctx, c.secretName())
	})
	if err != nil {
		return privateKeys{}, err
	} else if secret == nil {
		return privateKeys{}, fmt.Errorf("the Secret kube-system/%s, with the new keys, was deleted; %s", c.secretName(), startAgain)
	}
	return c.open(c.m, secret.Data[keysField])
}

func (c *changes) forWorker(ctx context.Context, name string) error {
	if !c.Has(CA) {
		return nil
	}
	bundle, err := c.bundle(clusterCA)
	if err != nil {
		return err
	}
	c.WorkerCA, c.Restart = bundle, []string{component.Kubelet}
	if !c.Stage.Reached(Renew) {
		return nil
	}
	if c.Stage == Renew {
		c.Remove = []string{serving.File(state.ServerFlags(c.m, component.Kubelet))}
	}
	pair, err := c.renewedPair(ctx, name)
	if err != nil {
		return err
	}
	proxy, err := join.ProxyWithPair(c.m.Text(component.ProxyKubeconfig), pair)
	if err == nil {
		c.write(component.ProxyKubeconfig, proxy, 0o600)
	}
	return err
}

// renewedPair returns a certificate for the kubelet from the new CA, and its key. It asks for one unless the kubelet has it.
func (c *changes) renewedPair(ctx context.Context, name string) (pair string, err error) {
	fresh, err := c.newCA(clusterCA)
	if err != nil {
		return "", err
	}
	isNew := func(pair string) bool {
		certs := pki.Certificates(pair)
		return len(certs) > 0 && certs[0].CheckSignatureFrom(fresh) == nil
	}
	if pair = c.m.Text(pki.KubeletCertificate); isNew(pair) {
		return pair, nil
	}
	if c.KubeletPair, err = join.Renew(ctx, c.m, name, signingLimit); err == nil && !isNew(c.KubeletPair) {
		err = errors.New("kube-controller-manager still signs with the old CA; see `hyperkube node status` on each control plane")
	}
	return c.KubeletPair, err
}
