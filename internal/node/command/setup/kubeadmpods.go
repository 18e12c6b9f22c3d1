package setup

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/kubeadm"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
)

const (
	kubeadmConfigName = "kubeadm-config"
	kubeadmConfigKey  = "ClusterConfiguration"
)

type kubeadmPodsSeen struct {
	verify bool
	// manifests holds the text of each, by server. stored is kubeadm's configuration in the cluster.
	manifests   map[string]string
	stored      string
	onOurImages []string
	pods        []machine.Pod
}

func observeKubeadmPods(ctx context.Context, m *machine.Machine, w *want) (seen kubeadmPodsSeen, err error) {
	// No set-up takes the flag out of these manifests again, and only with metrics does every release do with it.
	seen.verify = w.Plan.Cluster.Has(builtin.Metrics) && desired.KubeletVerification(ctx, m, &w.Plan.Cluster).Wanted
	seen.manifests, seen.onOurImages = map[string]string{}, observeKubeadm(m, w).onOurImages
	for _, name := range []string{component.ControllerManager, component.APIServer} {
		seen.manifests[name] = m.Text(manifestOf(name))
	}
	seen.pods, _ = machine.Ask(ctx, cri.Of(w.Node).On(m).Pods)
	err = w.readAsAdmin(ctx, m, func(ctx context.Context, admin *kube.Client) error {
		stored, err := admin.ConfigMaps(metav1.NamespaceSystem).Find(ctx, kubeadmConfigName)
		if stored != nil {
			seen.stored = stored.Data[kubeadmConfigKey]
		}
		return err
	})
	return seen, err
}

func manifestOf(server string) string { return component.Component{Name: server}.ManifestFile() }

// planKubeadmPods gives the servers that kubeadm made from an earlier release's configuration today's safe defaults.
func planKubeadmPods(w *want, seen kubeadmPodsSeen) (actions []machine.Action, err error) {
	hardening := kubeadm.Hardening{HidePassword: w.Env.HasProxyPassword(), VerifyKubelets: seen.verify}
	stored, err := hardening.ClusterConfiguration(seen.stored)
	if err != nil {
		return nil, fmt.Errorf("the ConfigMap kube-system/kubeadm-config: %w", err)
	}
	if stored != seen.stored {
		patch, _ := json.Marshal(corev1.ConfigMap{Data: map[string]string{kubeadmConfigKey: stored}}) // JSON can hold any ConfigMap.
		actions = append(actions, w.adminStep("update the ConfigMap kube-system/kubeadm-config", func(ctx context.Context, admin *kube.Client) error {
			return admin.ConfigMaps(metav1.NamespaceSystem).Merge(ctx, kubeadmConfigName, string(patch))
		}))
	}
	restart := removePods{runtime: cri.Of(w.Node)}
	for _, name := range []string{component.ControllerManager, component.APIServer} {
		// An earlier version's image would not read the password's file. `kubeadm upgrade` then makes the change.
		hardening.HidePassword = w.Env.HasProxyPassword() && slices.Contains(seen.onOurImages, name)
		text, err := hardening.Manifest(seen.manifests[name])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", manifestOf(name), err)
		}
		if text != seen.manifests[name] {
			actions = append(actions, machine.WriteFile{Path: manifestOf(name), Data: text, Mode: 0o600})
			restart.pods = append(restart.pods, podsOf(w, seen.pods, name)...)
		}
	}
	if len(restart.pods) > 0 {
		actions = append(actions, restart, w.waitUntil(w.isRegistered))
	}
	return actions, nil
}
