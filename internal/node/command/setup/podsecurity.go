package setup

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/manifest"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

const enforceLabel = "pod-security.kubernetes.io/enforce"

// bootPatience is how long the API server gets to start on its old flags, when it is a boot that applies the edit.
const bootPatience = 2 * time.Minute

// observePodSecurity returns, by namespace, the pods that the profile would refuse. It looks only when this
// node's kube-env is about to turn the profile on, and sees none if the API server stays down.
func observePodSecurity(ctx context.Context, m *machine.Machine, w *want) (map[string][]string, error) {
	// The dry run before each run has asked, or an installer has before it stopped the API server.
	if w.waited() || w.Installer && !w.Staged {
		return nil, nil
	}
	server, _ := w.Plan.Server(component.APIServer)
	planned, _ := server.Flags.Lookup(render.AdmissionFlag)
	flags := state.ServerFlags(m, component.APIServer)
	if running, _ := flags.Lookup(render.AdmissionFlag); w.Before == nil || len(flags) == 0 ||
		w.Env.Cluster[builtin.HardeningKey.Name] == "" || planned != render.AdmissionFile || running == planned {
		return nil, nil
	}
	allowed, err := labelledByAddons(w.Plan)
	if err != nil {
		return nil, err
	}
	refused := map[string][]string{}
	_ = kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) error {
		var names []string
		err := m.Poll(ctx, bootPatience, func(ctx context.Context) (err error) {
			names, _, err = kube.Of[corev1.Namespace](admin, "").Names(ctx, metav1.ListOptions{LabelSelector: "!" + enforceLabel})
			return err
		})
		for _, name := range without(names, append(allowed, metav1.NamespaceSystem)) {
			if pods := podsAboveLevel(ctx, admin, name); len(pods) > 0 {
				refused[name] = pods
			}
		}
		return err
	})
	return refused, nil
}

// labelledByAddons returns the namespaces that this run gives a level of their own.
func labelledByAddons(plan *render.Plan) (names []string, err error) {
	for _, file := range plan.Files {
		if file.Kind != render.Objects {
			continue
		}
		objects, err := manifest.Decode(file.Data)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			var namespace corev1.Namespace
			if object.Kind == "Namespace" && json.Unmarshal(object.JSON, &namespace) == nil && namespace.Labels[enforceLabel] != "" {
				names = append(names, object.Name)
			}
		}
	}
	return names, nil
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
