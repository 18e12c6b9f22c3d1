package builtin

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
)

// requirement is a CEL expression that a request must meet, and what its sender is told if it does not.
type requirement struct{ expression, message string }

// restrict returns an admission policy and its binding, which narrow what RBAC lets one ServiceAccount do to a core resource.
func restrict(name, namespace, serviceAccount, resource string, on []admissionv1.OperationType, all ...requirement) []Object {
	const apiVersion = admissionv1.GroupName + "/v1"
	policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: named("", name), Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{
			RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: on, Rule: admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{resource}},
			},
		}}},
		MatchConditions: []admissionv1.MatchCondition{{
			Name: "account", Expression: "request.userInfo.username == 'system:serviceaccount:" + namespace + ":" + serviceAccount + "'",
		}},
	}}
	for _, each := range all {
		policy.Spec.Validations = append(policy.Spec.Validations, admissionv1.Validation{Expression: each.expression, Message: each.message})
	}
	return []Object{
		object(apiVersion, "ValidatingAdmissionPolicy", policy),
		object(apiVersion, "ValidatingAdmissionPolicyBinding", &admissionv1.ValidatingAdmissionPolicyBinding{
			ObjectMeta: named("", name), Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
				PolicyName: name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
			},
		}),
	}
}
