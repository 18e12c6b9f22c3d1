package reset

import (
	"context"

	"hyperpack/internal/node/machine"
)

const kubeletDir = "/var/lib/kubelet"

// What the kubelet, and kubeadm for it, make in its folder. Anything else there is the operator's.
var (
	kubeletFolders = []string{
		"checkpoints", "device-plugins", "image_manager", "pki", "plugins", "plugins_registry",
		"pod-resources", "pods", "pods-api",
	}
	kubeletFiles = []string{
		"actuated_pods_state", "allocated_pods_state", "cpu_manager_state", "dra_health_state", "dra_manager_state",
		"graceful_node_shutdown_state", "memory_manager_state", "instance-config.yaml", "kubeadm-flags.env",
	}
)

func cleanKubeletDir(_ context.Context, m *machine.Machine) error {
	for _, name := range kubeletFolders {
		if err := m.RemoveTree(kubeletDir + "/" + name); err != nil {
			return err
		}
	}
	for _, name := range kubeletFiles {
		if err := m.Remove(kubeletDir + "/" + name); err != nil {
			return err
		}
	}
	return nil
}
