package setup

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
)

// kubeadmState is what kubeadm has made of the node.
type kubeadmState struct {
	configuredKubelet bool
	// onOurImages holds the servers that kubeadm runs under an image name that this release has too. Its
	// names have no revision, so a new one shows only in what the name stands for, and needs a restart.
	onOurImages []string
}

func observeKubeadm(m *machine.Machine, w *want) (seen kubeadmState) {
	if !w.Profile.ByKubeadm {
		return seen
	}
	seen.configuredKubelet = m.Exists(component.KubeletConfigFile)
	for _, image := range w.Slot.Platform().Images {
		var pod corev1.Pod
		_ = yaml.Unmarshal([]byte(m.Text(component.ManifestDir+"/"+image.Name+".yaml")), &pod) // Most have none.
		isOurs := len(pod.Spec.Containers) > 0 && slices.Contains(image.Tags, pod.Spec.Containers[0].Image)
		// kube-proxy's DaemonSet changes with the version, and only with that.
		if isOurs || image.Name == component.Proxy && w.Before != nil && w.Before.Kubernetes == w.Node.Kubernetes {
			seen.onOurImages = append(seen.onOurImages, image.Name)
		}
	}
	return seen
}

// podsOf returns a server's static pod, or the pod of kubeadm's DaemonSet.
func podsOf(w *want, pods []machine.Pod, name string) []machine.Pod {
	if !w.Profile.ByKubeadm || name != component.Proxy {
		return w.Node.PodsOf(pods, name)
	}
	return slices.DeleteFunc(slices.Clone(pods), func(pod machine.Pod) bool {
		return pod.Namespace != "kube-system" || pod.Labels["k8s-app"] != name
	})
}
