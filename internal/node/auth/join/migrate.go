package join

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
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
	Delete []kube.Object
	// Denied names the removed nodes whose ban any token may lift. Tokens names the Secrets of the tokens whose
	// requests kubeadm's roles approve unchecked.
	Denied, Tokens []string
}

// IsEmpty reports whether there is nothing to do.
func (g Migration) IsEmpty() bool { return len(g.Delete)+len(g.Denied)+len(g.Tokens) == 0 }

// PlanMigration changes nothing.
func PlanMigration(ctx context.Context, admin *kube.Client, byKubeadm bool, now time.Time) (g Migration, err error) {
	for _, object := range append([]kube.Object{
		// The approver was a pod, which could run on a worker.
		&rbacv1.ClusterRoleBinding{ObjectMeta: named("", oldApprover)}, &rbacv1.ClusterRole{ObjectMeta: named("", oldApprover)},
		&appsv1.Deployment{ObjectMeta: named(systemNamespace, oldApprover)}, &corev1.ServiceAccount{ObjectMeta: named(systemNamespace, oldApprover)},
		// kube-controller-manager approved a token's request for any name.
		clusterBinding("approve-new-nodes", ""),
	}, mayRead(systemNamespace, "secrets", sharedToken)...) {
		if found, err := admin.FindObject(ctx, object); err != nil {
			return g, err
		} else if found != nil {
			g.Delete = append(g.Delete, object)
		}
	}
	unused, _, err := unusedSharedToken(ctx, admin, now)
	if g.Delete = append(g.Delete, unused...); err != nil {
		return g, err
	}
	bindings, err := kube.Of[rbacv1.ClusterRoleBinding](admin, "").All(ctx, metav1.ListOptions{})
	for _, binding := range bindings {
		if node, ok := strings.CutPrefix(binding.Name, "hyperkube:removed-"); ok && slices.Contains(binding.Subjects, subject(rbacv1.GroupKind, group)) {
			// A binding whose policy is gone is about to be garbage-collected.
			if denied, _ := IsDenied(ctx, admin, node); denied {
				g.Denied = append(g.Denied, node)
			}
		}
	}
	if err != nil || !byKubeadm {
		return g, err
	}
	tokens, err := admin.Secrets(systemNamespace).All(ctx, metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeBootstrapToken)})
	for _, token := range tokens {
		if string(token.Data["description"]) == description && string(token.Data[groupsField]) == group {
			g.Tokens = append(g.Tokens, token.Name)
		}
	}
	return g, err
}

// Apply is idempotent.
func (g Migration) Apply(ctx context.Context, admin *kube.Client) error {
	for _, object := range g.Delete {
		if err := admin.RemoveObject(ctx, object); err != nil {
			return err
		}
	}
	for _, node := range g.Denied {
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
			err = admin.Secrets(systemNamespace).Merge(ctx, token, string(patch))
		}
	}
	return err
}

// unusedSharedToken returns the shared token and its account, once no node uses it.
func unusedSharedToken(ctx context.Context, admin *kube.Client, now time.Time) (objects []kube.Object, exists bool, err error) {
	secret, err := admin.Secrets(systemNamespace).Find(ctx, sharedToken)
	if secret == nil {
		return nil, false, err
	}
	if lastUsed, used := secret.Labels[lastUsedLabel]; used {
		nodes, err := admin.Nodes().All(ctx, metav1.ListOptions{})
		day, badDay := time.Parse(time.DateOnly, lastUsed)
		idle := badDay == nil && now.Sub(day) > 48*time.Hour
		if err != nil || slices.ContainsFunc(nodes, func(node corev1.Node) bool { return mayShare(&node, idle, now) }) {
			return nil, true, err
		}
	}
	return []kube.Object{
		clusterBinding("node-proxier", ""), &corev1.ServiceAccount{ObjectMeta: named(systemNamespace, "kube-proxy")},
		&corev1.Secret{ObjectMeta: named(systemNamespace, sharedToken)},
	}, true, nil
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
	objects, exists, err := unusedSharedToken(ctx, admin, now)
	if err == nil {
		err = Migration{Delete: objects}.Apply(ctx, admin)
	}
	return err == nil && (!exists || len(objects) > 0), err
}
