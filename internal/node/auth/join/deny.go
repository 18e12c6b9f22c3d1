package join

import (
	"context"
	"fmt"
	"strconv"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// DenyPolicy returns the kind and name of the admission policy that keeps a removed node out.
func DenyPolicy(node string) *admissionv1.ValidatingAdmissionPolicy {
	return &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: named("", "hyperkube-removed-"+node)}
}

// IsDenied reports whether a node's name is banned.
func IsDenied(ctx context.Context, admin *kube.Client, node string) (bool, error) {
	found, err := admin.FindObject(ctx, DenyPolicy(node))
	return found != nil, err
}

// DenyNode keeps a node's certificate, which Kubernetes cannot revoke, from registering a Node and from being
// renewed. With no Node it gets no pod, and so no Secret. A control plane's token may lift the ban.
func DenyNode(ctx context.Context, admin *kube.Client, node string) error {
	policy := DenyPolicy(node)
	creating := admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{admissionv1.Create},
		Rule: admissionv1.Rule{
			APIGroups: []string{"", "certificates.k8s.io"}, APIVersions: []string{"*"},
			Resources: []string{"nodes", "certificatesigningrequests"},
		},
	}
	policy.Spec = admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: creating}}},
		Validations: []admissionv1.Validation{{
			Expression: "request.userInfo.username != " + strconv.Quote(nodeUser+node),
			Message: "this node was removed; to join again, run `hyperkube node reset` on it, " +
				"and use a token from `hyperkube node token --allow " + node + "`",
		}},
	}
	if err := admin.ApplyObject(ctx, policy); err != nil {
		return err
	}
	return applyOwned(ctx, admin, policy, []kube.Object{
		&admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: named("", policy.Name), Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: policy.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		}},
		&rbacv1.ClusterRole{ObjectMeta: named("", policy.Name), Rules: []rbacv1.PolicyRule{{
			Verbs: []string{"delete"}, APIGroups: []string{admissionv1.GroupName},
			Resources: []string{"validatingadmissionpolicies"}, ResourceNames: []string{policy.Name},
		}}},
		clusterBinding("removed-"+node, policy.Name, subject(rbacv1.GroupKind, controlPlaneGroup)),
	})
}

// AllowNode lets a new control plane have the name of a node that was removed.
func AllowNode(ctx context.Context, m *machine.Machine, server string, token Token, node string) error {
	client, _, err := connect(ctx, m, server, token)
	if err != nil {
		return err
	}
	defer client.Close()
	// If the name is not banned, the token has no right to the policy.
	if err := client.RemoveObject(ctx, DenyPolicy(node)); err != nil && !apierrors.IsForbidden(err) {
		return fmt.Errorf("taking the name of the removed node %s: %w", node, err)
	}
	return nil
}
