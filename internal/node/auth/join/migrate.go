package join

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/node/auth/serving"
	"hyperpack/internal/node/kube"
)

const (
	// sharedToken is the Secret of a token that early workers' kube-proxies all had.
	sharedToken = "hyperkube-kube-proxy"
	// lastUsedLabel is the day on which the API server last saw such a token.
	lastUsedLabel = "kubernetes.io/legacy-token-last-used"
	oldApprover   = "hyperkube-approver"
)

// Migration takes away rights that earlier releases gave. Their own set-up gives back what they need.
type Migration struct {
	// Delete holds paths in the API, Bars the removed nodes whose ban any token may lift, and Tokens the
	// Secrets of tokens whose requests kubeadm's roles approve unseen.
	Delete, Bars, Tokens []string
}

// IsEmpty reports whether there is nothing to do.
func (g Migration) IsEmpty() bool { return len(g.Delete)+len(g.Bars)+len(g.Tokens) == 0 }

// PlanMigration changes nothing.
func PlanMigration(ctx context.Context, admin *kube.Client, byKubeadm bool, now time.Time) (g Migration, err error) {
	const ofSystem = rbacPath + "namespaces/" + systemNamespace
	for _, path := range []string{
		// The approver was a pod, which could run on a worker.
		rbacPath + "clusterrolebindings/" + oldApprover, rbacPath + "clusterroles/" + oldApprover,
		"/apis/apps/v1/namespaces/" + systemNamespace + "/deployments/" + oldApprover, accountsPath + oldApprover,
		// kube-controller-manager approved a token's request for any name.
		rbacPath + "clusterrolebindings/hyperkube:approve-new-nodes",
		ofSystem + "/rolebindings/hyperkube:read-" + sharedToken, ofSystem + "/roles/hyperkube:read-" + sharedToken,
	} {
		if err := admin.Get(ctx, path, &struct{}{}); err == nil {
			g.Delete = append(g.Delete, path)
		} else if !kube.Refused(err, http.StatusNotFound) {
			return g, err
		}
	}
	unused, _, err := unusedSharedToken(ctx, admin, now)
	if g.Delete = append(g.Delete, unused...); err != nil {
		return g, err
	}
	bindings, _, err := kube.List[rbacv1.ClusterRoleBinding](ctx, admin, rbacPath+"clusterrolebindings?")
	for _, binding := range bindings {
		node, isBar := strings.CutPrefix(binding.Name, "hyperkube:removed-")
		// Without its policy, a binding is about to be collected.
		if isBar && slices.Contains(binding.Subjects, subject(rbacv1.GroupKind, group)) && admin.Get(ctx, BarPath(node), &struct{}{}) == nil {
			g.Bars = append(g.Bars, node)
		}
	}
	if err != nil || !byKubeadm {
		return g, err
	}
	tokens, _, err := kube.List[corev1.Secret](ctx, admin,
		strings.TrimSuffix(secretsPath, "/")+"?fieldSelector=type%3D"+string(corev1.SecretTypeBootstrapToken))
	for _, token := range tokens {
		if string(token.Data["description"]) == description && string(token.Data[groupsField]) == group {
			g.Tokens = append(g.Tokens, token.Name)
		}
	}
	return g, err
}

// Apply can be done again.
func (g Migration) Apply(ctx context.Context, admin *kube.Client) error {
	for _, path := range g.Delete {
		if err := admin.Delete(ctx, path); err != nil {
			return err
		}
	}
	for _, node := range g.Bars {
		if err := DenyNode(ctx, admin, node); err != nil {
			return err
		}
	}
	if len(g.Tokens) == 0 {
		return nil
	}
	patch, err := json.Marshal(map[string]map[string][]byte{"data": {groupsField: []byte(ownGroup)}})
	if err == nil {
		err = applyAll(ctx, admin, kubeadmRights())
	}
	for _, token := range g.Tokens {
		if err == nil {
			err = admin.Merge(ctx, secretsPath+token, string(patch))
		}
	}
	return err
}

// unusedSharedToken returns the paths of the shared token and its account, once no node uses it.
func unusedSharedToken(ctx context.Context, admin *kube.Client, now time.Time) (paths []string, exists bool, err error) {
	var secret metav1.PartialObjectMetadata
	if err := admin.Get(ctx, secretsPath+sharedToken, &secret); kube.Refused(err, http.StatusNotFound) {
		return nil, false, nil
	} else if err != nil {
		return nil, true, err
	}
	if lastUsed, used := secret.Labels[lastUsedLabel]; used {
		nodes, _, err := kube.List[corev1.Node](ctx, admin, nodesPath)
		day, badDay := time.Parse(time.DateOnly, lastUsed)
		idle := badDay == nil && now.Sub(day) > 48*time.Hour
		if err != nil || slices.ContainsFunc(nodes, func(node corev1.Node) bool { return mayShare(&node, idle, now) }) {
			return nil, true, err
		}
	}
	return []string{rbacPath + "clusterrolebindings/hyperkube:node-proxier", accountsPath + "kube-proxy", secretsPath + sharedToken}, true, nil
}

// mayShare reports whether a node may still hold the shared token. idle says that nothing has used it for a day.
func mayShare(node *corev1.Node, idle bool, now time.Time) bool {
	_, isControlPlane := node.Labels[kube.ControlPlaneLabel]
	// A set-up that gives this label has also given kube-proxy the node's own certificate.
	_, migrated := node.Labels[serving.Label]
	wouldHaveUsedIt := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue && now.Sub(c.LastTransitionTime.Time) > time.Hour
	})
	return !isControlPlane && !migrated && (!idle || !wouldHaveUsedIt)
}

// dropSharedToken deletes it if no node uses it, and reports whether it is gone.
func dropSharedToken(ctx context.Context, admin *kube.Client, now time.Time) (gone bool, err error) {
	paths, exists, err := unusedSharedToken(ctx, admin, now)
	if err == nil {
		err = Migration{Delete: paths}.Apply(ctx, admin)
	}
	return err == nil && (!exists || len(paths) > 0), err
}
