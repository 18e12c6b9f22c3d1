package condition

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/state"
)

// probeLeftBehind names the workers that have not reported since this control plane got its address. It only warns,
// since they may be switched off.
func probeLeftBehind(ctx context.Context, s *Subject) Finding {
	address, _ := state.AddressFile.Read(s.Machine)
	if len(address.Former) == 0 || s.Plan == nil {
		return Finding{}
	}
	var silent []string
	// "servers" says why the API does not answer.
	_ = s.withAPI(ctx, func(ctx context.Context, admin *kube.Client) error {
		workers, err := admin.Nodes().All(ctx, metav1.ListOptions{LabelSelector: "!" + kube.ControlPlaneLabel})
		for _, worker := range workers {
			if slices.ContainsFunc(worker.Status.Conditions, func(c corev1.NodeCondition) bool {
				return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown && c.LastHeartbeatTime.Time.Before(address.Moved)
			}) {
				silent = append(silent, worker.Name)
			}
		}
		return err
	})
	if len(silent) == 0 {
		return Finding{}
	}
	return warning(
		fmt.Sprintf("no word from %s since this control plane left %s", strings.Join(silent, ", "), address.Former[0]),
		"on each, set KUBERNETES_MASTER_NAME to "+net.JoinHostPort(address.IP.String(), strconv.Itoa(s.Plan.ListenPort()))+
			" and "+configure+"; if that key is a DNS name, point the name here instead")
}
