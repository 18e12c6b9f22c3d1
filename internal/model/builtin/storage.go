package builtin

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// StorageName is that of the provisioner and of its namespace. It starts pods there, which in
	// kube-system would give it every ServiceAccount of that namespace.
	StorageName = "hyperkube-storage"
	// VolumeDir is where the volumes are folders.
	VolumeDir = "/var/lib/hyperkube/volumes"
	// Provisioner is its name in classes and volumes.
	Provisioner = "rancher.io/local-path"
	// ProvisionedBy is the annotation that names a volume's provisioner.
	ProvisionedBy = "pv.kubernetes.io/provisioned-by"
	// VolumeTypeAnnotation on a class chooses LocalVolumes over hostPath ones. For those, the kubelet makes an
	// empty folder where the data is missing, and ignores fsGroup.
	VolumeTypeAnnotation = "defaultVolumeType"
	// LocalVolumes is that annotation's value.
	LocalVolumes = "local"

	className = "local-path"
	// helperName is that of the pods that make and remove those folders. They need nothing of the API.
	helperName = "hyperkube-storage-helper"
)

func storage(Settings) []Object {
	namespace := &corev1.Namespace{ObjectMeta: named("", StorageName)}
	// The helper pods mount a folder of the host.
	namespace.Labels = map[string]string{"pod-security.kubernetes.io/enforce": "privileged"}

	helper, _ := json.Marshal(corev1.Pod{ // A Pod has nothing that JSON cannot hold.
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: named("", "helper"),
		Spec: corev1.PodSpec{
			PriorityClassName: "system-node-critical", AutomountServiceAccountToken: new(false),
			Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			Containers:  []corev1.Container{{Name: "helper", Image: Image, ImagePullPolicy: corev1.PullNever}},
		},
	})
	settings := configMap(StorageName, StorageName, map[string]string{
		"config.json":    `{"nodePathMap": [{"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": ["` + VolumeDir + `"]}]}`,
		"helperPod.yaml": string(helper),
		// A volume is open to any user of its pod, so its parent is closed to those of the host.
		"setup":    `mkdir -p -m 0777 "$VOL_DIR" && chmod 0700 "$VOL_DIR/.."`,
		"teardown": `rm -rf "$VOL_DIR"`,
	})

	w := newWorkload(Storage, StorageName, StorageName, "24Mi", "local-path-provisioner", "start", "--provisioner-name="+Provisioner,
		"--namespace="+StorageName, "--configmap-name="+StorageName, "--service-account-name="+helperName, "--helper-image="+Image)
	w.onControlPlanes()
	w.probe(corev1.URISchemeHTTP, 8080, "/health", 8080, "/ready")
	// Each such probe costs five API requests, and no Service depends on the answer. So ask only at the start.
	w.container().ReadinessProbe = nil

	class := &storagev1.StorageClass{
		ObjectMeta: named("", className), Provisioner: Provisioner, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}
	class.Annotations = map[string]string{"storageclass.kubernetes.io/is-default-class": "true", VolumeTypeAnnotation: LocalVolumes}
	defaultClass := object("storage.k8s.io/v1", "StorageClass", class)
	defaultClass.Once = true

	objects := append([]Object{object("v1", "Namespace", namespace)}, storageAdmission()...)
	objects = append(objects, identity(StorageName, StorageName,
		rule("get", "", "nodes"), rule("get list watch", "", "persistentvolumeclaims"), rule("create patch", "", "events"),
		rule("get list watch create patch update delete", "", "persistentvolumes"),
		rule("get list watch", "storage.k8s.io", "storageclasses"))...)
	objects = append(objects, grant(StorageName, StorageName, []rbacv1.PolicyRule{
		rule("get list create delete", "", "pods"), rule("get", "", "pods/log"), rule("get list", "", "configmaps"),
	}, account(StorageName, StorageName))...)
	return append(objects,
		object("v1", "ServiceAccount", &corev1.ServiceAccount{ObjectMeta: named(StorageName, helperName)}),
		settings, w.onOneNode(), defaultClass)
}
