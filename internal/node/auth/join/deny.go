package join

import (
	"context"
	"fmt"
	"net/http"
	"strconv"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

const (
	admissionPath = "/apis/" + admissionv1.GroupName + "/v1/"
	policies      = "validatingadmissionpolicies"
)

func barName(node string) string { return "hyperkube-removed-" + node }

// BarPath returns the policy that keeps a removed node out.
func BarPath(node string) string { return admissionPath + policies + "/" + barName(node) }

// DenyNode keeps a node's certificate, which Kubernetes cannot revoke, from registering a Node and from being
// renewed. With no Node it gets no pod, and so no Secret. A control plane's token may lift the bar.
func DenyNode(ctx context.Context, admin *kube.Client, node string) error {
	name := barName(node)
	kind := func(kind string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: kind}
	}
	creating := admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{admissionv1.Create},
		Rule: admissionv1.Rule{
			APIGroups: []string{"", "certificates.k8s.io"}, APIVersions: []string{"*"},
			Resources: []string{"nodes", "certificatesigningrequests"},
		},
	}
	err := admin.Apply(ctx, BarPath(node), admissionv1.ValidatingAdmissionPolicy{
		TypeMeta: kind("ValidatingAdmissionPolicy"), ObjectMeta: named("", name),
		Spec: admissionv1.ValidatingAdmissionPolicySpec{
			MatchConstraints: &admissionv1.MatchResources{
				ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: creating}},
			},
			Validations: []admissionv1.Validation{{
				Expression: "request.userInfo.username != " + strconv.Quote(nodeUser+node),
				Message: "this node was removed; to join again, run `hyperkube node reset` on it, " +
					"and use a token from `hyperkube node token --allow " + node + "`",
			}},
		},
	})
	if err != nil {
		return err
	}
	return applyOwned(ctx, admin, BarPath(node), []object{
		{admissionPath + "validatingadmissionpolicybindings/" + name, admissionv1.ValidatingAdmissionPolicyBinding{
			TypeMeta: kind("ValidatingAdmissionPolicyBinding"), ObjectMeta: named("", name),
			Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
				PolicyName: name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
			},
		}},
		{rbacPath + "clusterroles/" + name, rbacv1.ClusterRole{
			TypeMeta: rbacKind("ClusterRole"), ObjectMeta: named("", name),
			Rules: []rbacv1.PolicyRule{{
				Verbs: []string{"delete"}, APIGroups: []string{admissionv1.GroupName},
				Resources: []string{policies}, ResourceNames: []string{name},
			}},
		}},
		clusterBinding("removed-"+node, name, subject(rbacv1.GroupKind, controlPlaneGroup)),
	})
}

// AllowNode lets a new control plane have the name of a node that was removed.
func AllowNode(ctx context.Context, m *machine.Machine, server string, token Token, node string) error {
	client, _, err := connect(ctx, m, server, token)
	if err != nil {
		return err
	}
	defer client.Close()
	// Where there is no bar, nothing gives the token the right.
	if err := client.Delete(ctx, BarPath(node)); err != nil && !kube.Refused(err, http.StatusForbidden) {
		return fmt.Errorf("taking the name of the removed node %s: %w", node, err)
	}
	return nil
}
