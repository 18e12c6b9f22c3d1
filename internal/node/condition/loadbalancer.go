package condition

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/network/loadbalancer"
)

// probeLoadBalancers names the Services that have no working address. The node is not at fault, so it only warns.
func probeLoadBalancers(ctx context.Context, s *Subject) Finding {
	var problems []string
	if !s.runs(builtin.LoadBalancer) || s.withAPI(ctx, func(ctx context.Context, admin *kube.Client) error {
		services, err := admin.Services("").All(ctx, metav1.ListOptions{FieldSelector: "spec.type=LoadBalancer"})
		for _, service := range services {
			if ready := meta.FindStatusCondition(service.Status.Conditions, loadbalancer.ReadyCondition); ready != nil && ready.Status != metav1.ConditionTrue {
				problems = append(problems, service.Namespace+"/"+service.Name+" has no working address: "+ready.Message)
			}
		}
		return err
	}) != nil || len(problems) == 0 {
		return Finding{}
	}
	return warning(strings.Join(problems, "\n"), "see `kubectl get services --all-namespaces`")
}
