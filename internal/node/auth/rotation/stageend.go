package rotation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/access"
	"hyperpack/internal/node/auth/encryption"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// tokenReload is how long Kubernetes' client libraries keep a token before they read its file again, and a margin.
const tokenReload = 75 * time.Second

// podsCAs is the ConfigMap in which kube-controller-manager gives pods the cluster's CAs.
const podsCAs = "kube-root-ca.crt"

// endStage does the cluster's own part of a stage that every node has taken. Each task may be done again.
func (l leader) endStage(ctx context.Context, nodes []corev1.Node) error {
	for _, task := range []struct {
		wanted bool
		do     func(context.Context) error
		// long says that it sets its own limits.
		long bool
	}{
		{wanted: true, do: func(ctx context.Context) error { return l.checkMembers(ctx, nodes) }},
		{wanted: l.Stage == Trust, do: func(context.Context) error { return l.checkEncryption(nodes) }},
		// One may have been made in the instant of the start.
		{wanted: l.Stage == Trust, do: func(ctx context.Context) error { return join.DeleteTokens(ctx, l.admin, l.Has(CA)) }},
		{wanted: l.Has(CA), do: func(ctx context.Context) error {
			return join.PublishCA(ctx, l.admin, []byte(l.m.Text(component.CAFile)))
		}},
		{wanted: l.Stage == Sign && l.Has(CA), do: l.replaceMetricsPod},
		{wanted: l.Stage == Sign && l.Has(ServiceAccountKey), do: func(ctx context.Context) error { return reissueStoredTokens(ctx, l.admin, l.RetiredKeyIDs) }},
		{wanted: l.Stage == Sign && l.Has(SecretsKey), do: l.rewriteSecrets, long: true},
		{wanted: l.Stage == Renew && l.Has(ServiceAccountKey), do: l.awaitTokenReload, long: true},
		{wanted: l.Stage == Renew && l.Has(SecretsKey), do: l.checkSecrets, long: true},
		{wanted: l.Stage == Drop && l.Has(CA), do: l.withdrawOldCAs},
		{wanted: l.Stage == Drop && l.Has(CA), do: func(ctx context.Context) error { return access.KeepOnly(ctx, l.admin, pki.SignerID(l.m)) }},
		{wanted: l.Stage == Drop && l.Has(CA), do: l.checkPodsCAs},
		{wanted: l.Stage == Drop, do: l.deleteKeys},
	} {
		if !task.wanted {
			continue
		}
		limited, cancel := ctx, func() {}
		if !task.long {
			limited, cancel = context.WithTimeout(ctx, requestLimit)
		}
		err := task.do(limited)
		if cancel(); err != nil {
			return err
		}
	}
	return nil
}

// replaceMetricsPod is the one restart of a pod. It reads the CA once, and is about to meet kubelets of the new one.
func (l leader) replaceMetricsPod(ctx context.Context) error {
	forPods, err := l.admin.ConfigMaps(metav1.NamespaceSystem).Get(ctx, podsCAs, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if !strings.Contains(forPods.Data["ca.crt"], pki.Encode(pki.Certificates(l.CAs[clusterCA])...)) {
		return errors.New("waiting for kube-controller-manager to give pods the new CA")
	}
	patch := fmt.Sprintf(`{"spec":{"template":{"metadata":{"annotations":{%q:%q}}}}}`, Label, l.ID)
	return kube.IgnoreNotFound(l.admin.Deployments(metav1.NamespaceSystem).Merge(ctx, builtin.MetricsName, patch))
}

func (l leader) rewriteSecrets(ctx context.Context) error {
	if l.Waiting == "" {
		if err := l.say(ctx, "encrypting every Secret with the new key"); err != nil {
			return err
		}
	}
	return encryption.Rewrite(ctx, l.m, l.admin, requestLimit)
}

// checkSecrets asks etcd itself, since a Secret that is left with the old key would be lost.
func (l leader) checkSecrets(ctx context.Context) error {
	listing, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	secrets, _, err := l.admin.Secrets(metav1.NamespaceAll).AllMetadata(listing, metav1.ListOptions{})
	for _, secret := range secrets {
		if err := machine.Briefly(ctx, func(ctx context.Context) error {
			stored, err := l.StoredSecret(ctx, l.m, secret.Namespace, secret.Name)
			if err != nil || !encryption.NeedsOtherKey(stored, l.secretsKeyName()) {
				return err
			}
			return errors.Join(fmt.Errorf("the Secret %s/%s still has the old key; if that lasts, see `hyperkube node status` on each control plane",
				secret.Namespace, secret.Name), l.admin.Secrets(secret.Namespace).Merge(ctx, secret.Name, "{}"))
		}); err != nil {
			return err
		}
	}
	return err
}

func (l leader) awaitTokenReload(ctx context.Context) error {
	if err := l.say(ctx, fmt.Sprintf("giving pods %.0f s to read their new tokens", tokenReload.Seconds())); err != nil {
		return err
	}
	return l.m.Clock.Sleep(ctx, tokenReload)
}

// withdrawOldCAs edits the list by which the scheduler, metrics-server and other extensions accept clients.
// The API servers only ever add to it.
func (l leader) withdrawOldCAs(ctx context.Context) error {
	configMaps := l.admin.ConfigMaps(metav1.NamespaceSystem)
	list, err := configMaps.Find(ctx, "extension-apiserver-authentication")
	if list == nil || list.Data == nil {
		return err
	}
	list.Data["client-ca-file"], list.Data["requestheader-client-ca-file"] = l.m.Text(component.CAFile), l.m.Text(certFile("front-proxy-ca"))
	_, err = configMaps.Update(ctx, list, metav1.UpdateOptions{})
	return err
}

// checkPodsCAs keeps a pod that starts after the rotation from trusting the old CA. The controller managers have just
// restarted, and may still be electing the one that publishes the CAs.
func (l leader) checkPodsCAs(ctx context.Context) error {
	forPods, err := l.admin.ConfigMaps(metav1.NamespaceSystem).Get(ctx, podsCAs, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, fresh := range pki.Certificates(l.CAs[clusterCA]) {
		for _, given := range pki.Certificates(forPods.Data["ca.crt"]) {
			// A CA's successor has its name.
			if bytes.Equal(given.RawSubject, fresh.RawSubject) && !pki.SameKey(given, fresh) {
				return errors.New("waiting for kube-controller-manager to stop giving pods the old CA")
			}
		}
	}
	return nil
}

func (l leader) deleteKeys(ctx context.Context) error {
	secrets := l.admin.Secrets(metav1.NamespaceSystem)
	names, _, err := secrets.Names(ctx, metav1.ListOptions{LabelSelector: keysLabel})
	for _, name := range names {
		err = errors.Join(err, secrets.Remove(ctx, name))
	}
	return err
}
