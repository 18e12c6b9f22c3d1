//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/e2e/testnode"
)

// readKept is the command that prints the file in the volume of keeperManifest.
var readKept = []string{"kubectl", "exec", "keeper", "--", "busybox", "cat", "/kept/file"}

// keptFolder returns where that volume is on its node.
func keptFolder(master *testnode.Node) string {
	volume := master.Kubectl("get", "persistentvolumeclaim", "kept", "--output=jsonpath={.spec.volumeName}")
	return master.Kubectl("get", "persistentvolume", volume, "--output=jsonpath={.spec.local.path}{.spec.hostPath.path}")
}

// wantWaitForVolume requires that the kubelet has tried to start the pod, made no folder for it, and that check names it.
func wantWaitForVolume(t *testing.T, master, holder *testnode.Node, folder string) {
	t.Helper()
	master.Await(folder, "kubectl", "get", "events", "--field-selector=involvedObject.name=keeper,reason=FailedMount")
	holder.Run("test", "!", "-e", folder)
	if running := holder.Run("hyperkube", "crictl", "ps", "--quiet", "--name=^keeper$"); running != "" {
		t.Error("the pod runs without its volume")
	}
	wantRefusal(t, holder, "default/kept", "hyperkube", "node", "check")
}

// checkLostVolume takes the folder from under a claim, as a disk that is not mounted would.
func checkLostVolume(t *testing.T, master, worker *testnode.Node) {
	folder := keptFolder(master)
	master.Kubectl("delete", "pod", "keeper")
	worker.Run("mv", folder, "/root/volume")
	apply(master, fmt.Sprintf(keeperManifest, worker.Name, testnode.WorkloadImage))
	wantWaitForVolume(t, master, worker, folder)
	worker.Run("mv", "/root/volume", folder)
	master.Await("my data", readKept...)
}

// checkProvisionerIsHeld asks, as the provisioner, for its helper pod and for a volume, and then for more.
func checkProvisionerIsHeld(t *testing.T, master *testnode.Node) {
	const folder = "/var/lib/hyperkube/volumes/"
	create := []string{
		"kubectl", "--as=system:serviceaccount:hyperkube-storage:hyperkube-storage", "--namespace=hyperkube-storage",
		"create", "--dry-run=server", "--filename=/root/asked.json",
	}
	helper := func(change func(*corev1.PodSpec, *corev1.Container)) {
		pod := corev1.Pod{Spec: corev1.PodSpec{
			ServiceAccountName: "hyperkube-storage-helper", AutomountServiceAccountToken: new(false),
			Volumes: []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: folder}}}},
			Containers: []corev1.Container{{
				Name: "helper", Image: "localhost/hyperkube:current", Command: []string{"/bin/sh", "/script/setup"},
				Env: []corev1.EnvVar{{Name: "VOL_DIR", Value: folder + "pvc-1_a_b"}}, VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: folder}},
			}},
		}}
		pod.APIVersion, pod.Kind, pod.Name = "v1", "Pod", "asked"
		change(&pod.Spec, &pod.Spec.Containers[0])
		text, err := json.Marshal(pod)
		must(t, err)
		master.WriteFile("/root/asked.json", string(text), 0o644)
	}
	helper(func(*corev1.PodSpec, *corev1.Container) {})
	master.Run(create...)
	for _, more := range []func(*corev1.PodSpec, *corev1.Container){
		func(p *corev1.PodSpec, c *corev1.Container) {
			p.Volumes[0].HostPath.Path, c.VolumeMounts[0].MountPath = "/etc", "/etc"
		},
		func(p *corev1.PodSpec, c *corev1.Container) {
			p.Volumes[0].HostPath.Path, c.VolumeMounts[0].MountPath = folder+"pvc-1_a_b/link", folder+"pvc-1_a_b/link"
		},
		func(p *corev1.PodSpec, _ *corev1.Container) { p.HostPID = true },
		func(p *corev1.PodSpec, _ *corev1.Container) { p.ServiceAccountName = "hyperkube-storage" },
		func(_ *corev1.PodSpec, c *corev1.Container) {
			c.SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
		},
		func(_ *corev1.PodSpec, c *corev1.Container) { c.Command = []string{"/bin/sh", "-c", "true"} },
		func(_ *corev1.PodSpec, c *corev1.Container) { c.Env[0].Value = folder + "../etcd" },
		func(_ *corev1.PodSpec, c *corev1.Container) { c.VolumeMounts[0].MountPath = "/script" },
	} {
		helper(more)
		wantRefusal(t, master, "ValidatingAdmissionPolicy 'hyperkube-storage-pods'", create...)
	}

	volume := func(path string) {
		master.WriteFile("/root/asked.json", `{"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "asked"}, "spec":
			{"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Mi"}, "hostPath": {"path": "`+path+`"}}}`, 0o644)
	}
	volume(folder + "pvc-1_a_b")
	master.Run(create...)
	for _, path := range []string{"/", folder} {
		volume(path)
		wantRefusal(t, master, "keeps volumes only in", create...)
	}
	master.Kubectl("create", "--filename=/root/asked.json")
	wantRefusal(t, master, "only its own volumes", "kubectl", create[1], "delete", "persistentvolume", "asked")
	master.Kubectl("delete", "persistentvolume", "asked")
}

// checkProvisionerStays gives the scheduler every reason to move it to the worker.
func checkProvisionerStays(t *testing.T, master *testnode.Node) {
	const namespace = "--namespace=hyperkube-storage"
	master.Kubectl("cordon", master.Name)
	defer master.Kubectl("uncordon", master.Name)
	master.Kubectl("delete", "pods", namespace, "--selector=hyperkube/builtin", "--grace-period=1")
	master.Await("node", "kubectl", "get", "pods", namespace, "--selector=hyperkube/builtin", "--output=jsonpath={..nodeName}")
	if on := strings.Fields(master.Kubectl("get", "pods", namespace, "--output=jsonpath={..nodeName}")); len(on) != 1 || on[0] != master.Name {
		t.Errorf("the provisioner is on %q", on)
	}
}
