package setup

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

const enforceLabel = "pod-security.kubernetes.io/enforce"

// observePodSecurity returns, by namespace, the running pods that the profile would refuse. It looks only
// when the profile is about to be turned on, and sees none while the API server is down.
func observePodSecurity(ctx context.Context, m *machine.Machine, w *want) (map[string][]string, error) {
	server, _ := w.Plan.Server(component.APIServer)
	planned, _ := server.Flags.Lookup(render.AdmissionFlag)
	running, _ := state.ServerFlags(m, component.APIServer).Lookup(render.AdmissionFlag)
	if w.Before == nil || planned != render.AdmissionFile || running == planned {
		return nil, nil
	}
	refused := map[string][]string{}
	_ = kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) error {
		namespaces, err := machine.Ask(ctx, func(ctx context.Context) ([]corev1.Namespace, error) {
			return kube.Of[corev1.Namespace](admin, "").All(ctx, metav1.ListOptions{LabelSelector: "!" + enforceLabel})
		})
		for _, namespace := range namespaces {
			if namespace.Name == metav1.NamespaceSystem {
				continue
			}
			if pods := podsAboveLevel(ctx, admin, namespace.Name); len(pods) > 0 {
				refused[namespace.Name] = pods
			}
		}
		return err
	})
	return refused, nil
}

// podsAboveLevel labels a namespace in a dry run, to which the API server answers with a warning for each kind of such pod.
func podsAboveLevel(ctx context.Context, admin *kube.Client, namespace string) (pods []string) {
	patch := fmt.Appendf(nil, `{"metadata": {"labels": {%q: %q, %q: %q}}}`,
		enforceLabel, render.PodSecurityLevel, enforceLabel+"-version", render.PodSecurityVersion)
	_ = machine.Briefly(ctx, func(ctx context.Context) error {
		result := admin.REST(corev1.SchemeGroupVersion).Patch(types.MergePatchType).Resource("namespaces").Name(namespace).
			Param("dryRun", metav1.DryRunAll).Body(patch).Do(ctx)
		listed := false
		for _, warning := range result.Warnings() {
			if listed {
				pods = append(pods, warning.Text)
			}
			listed = listed || strings.HasPrefix(warning.Text, "existing pods in namespace")
		}
		return result.Error()
	})
	return pods
}

// planPodSecurity refuses while there are such pods. They would run on, and be missed only after the next reboot.
func planPodSecurity(_ *want, refused map[string][]string) ([]machine.Action, error) {
	if len(refused) == 0 {
		return nil, nil
	}
	namespaces, lines := slices.Sorted(maps.Keys(refused)), ""
	for _, namespace := range namespaces {
		for _, pod := range refused[namespace] {
			lines += "\n  " + namespace + "/" + pod
		}
	}
	return nil, fmt.Errorf("with `KUBE_HARDENING: cis` these pods could not be created again:%s\n"+
		"Change them, or allow them with `kubectl label namespace %s %s=privileged`", lines, strings.Join(namespaces, " "), enforceLabel)
}
