package condition

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/runtime/health"
)

const (
	// trialName starts the name of each object that a probe makes.
	trialName = "hyperkube-trial"
	// retryClaims is needed since the provisioner waits longer after each failure, and in the end gives up.
	retryClaims = "`kubectl -n " + builtin.StorageName + " delete pods -l " + builtin.PodLabel + "` has waiting claims tried again at once"
)

var webhookName = regexp.MustCompile(`webhook "([^"]+)"`)

// probeNewVolumes sends what the provisioner sends for a new volume, as that user and as a dry run. So each webhook,
// policy, quota and right is asked, and nothing is stored. A thorough run also makes a real volume.
func probeNewVolumes(ctx context.Context, s *Subject) Finding {
	if !s.runs(builtin.Storage) {
		return Finding{}
	}
	f := passed("the cluster accepts the provisioner's pod and volume")
	err := s.withAPI(ctx, func(ctx context.Context, admin *kube.Client) error { return dryRunVolume(ctx, admin, s.Node.Name) })
	if err != nil {
		return failure("no volume can be made: "+health.Quote(err.Error()), s.admissionRemedy(ctx, err)+"; "+retryClaims)
	}
	if s.Thorough {
		return tryClaim(ctx, s)
	}
	// The dry run cannot show what goes wrong in the helper pod, but real claims do.
	_ = s.withAPI(ctx, func(ctx context.Context, admin *kube.Client) error {
		if claim, reason := failedClaim(ctx, admin, metav1.NamespaceAll); claim != "" {
			f = warning("the claim "+claim+" has no volume: "+reason, "correct what that names; "+retryClaims)
		}
		return nil
	})
	return f
}

func dryRunVolume(ctx context.Context, admin *kube.Client, node string) error {
	settings, err := admin.ConfigMaps(builtin.StorageName).Get(ctx, builtin.StorageName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	var pod corev1.Pod
	if err := yaml.Unmarshal([]byte(settings.Data["helperPod.yaml"]), &pod); err != nil || len(pod.Spec.Containers) == 0 {
		return fmt.Errorf("helperPod.yaml in the ConfigMap %s/%[1]s is not a pod", builtin.StorageName)
	}
	const folder = builtin.VolumeDir + "/" + trialName
	pod.Name, pod.Namespace = pod.Name+"-create-"+trialName, builtin.StorageName
	pod.Spec.NodeName, pod.Spec.ServiceAccountName, pod.Spec.RestartPolicy = node, builtin.StorageName+"-helper", corev1.RestartPolicyNever
	pod.Spec.Volumes = append(pod.Spec.Volumes,
		corev1.Volume{Name: "data", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: builtin.VolumeDir + "/"}}})
	helper := &pod.Spec.Containers[0]
	helper.Command, helper.Env = []string{"/bin/sh", "/script/setup"}, append(helper.Env, corev1.EnvVar{Name: "VOL_DIR", Value: folder})
	helper.VolumeMounts = append(helper.VolumeMounts, corev1.VolumeMount{Name: "data", MountPath: builtin.VolumeDir + "/"})

	onNode := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}
	volume := corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: trialName}, Spec: corev1.PersistentVolumeSpec{
		Capacity: trialSize(), AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: folder}},
		NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{onNode}}},
		}},
	}}
	for _, object := range []kube.Object{&pod, &volume} {
		kind := kube.KindOf(object)
		err := admin.REST(corev1.SchemeGroupVersion).Post().Resource(kube.ResourceOf(kind).Resource).
			NamespaceIfScoped(object.GetNamespace(), object.GetNamespace() != "").Param("dryRun", metav1.DryRunAll).
			SetHeader("Impersonate-User", "system:serviceaccount:"+builtin.StorageName+":"+builtin.StorageName).Body(object).Do(ctx).Error()
		if err != nil {
			return fmt.Errorf("the cluster refuses the provisioner's %s: %w", kind.Kind, err)
		}
	}
	return nil
}

func trialSize() corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")}
}

// admissionRemedy names the object that holds the webhook in an error, since the error does not.
func (s *Subject) admissionRemedy(ctx context.Context, refusal error) string {
	const list = "`kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations`"
	match := webhookName.FindStringSubmatch(refusal.Error())
	if errors.Is(refusal, context.DeadlineExceeded) {
		return "a webhook may hang: see " + list
	} else if match == nil {
		return "correct what that names; if it is a missing object or right, " + configure
	}
	holder := "its configuration, which " + list + " lists"
	_ = s.withAPI(ctx, func(ctx context.Context, admin *kube.Client) error {
		validating, _ := kube.Of[admissionv1.ValidatingWebhookConfiguration](admin, "").All(ctx, metav1.ListOptions{})
		for _, each := range validating {
			if slices.ContainsFunc(each.Webhooks, func(w admissionv1.ValidatingWebhook) bool { return w.Name == match[1] }) {
				holder = "it with `kubectl delete validatingwebhookconfiguration " + each.Name + "`"
			}
		}
		mutating, _ := kube.Of[admissionv1.MutatingWebhookConfiguration](admin, "").All(ctx, metav1.ListOptions{})
		for _, each := range mutating {
			if slices.ContainsFunc(each.Webhooks, func(w admissionv1.MutatingWebhook) bool { return w.Name == match[1] }) {
				holder = "it with `kubectl delete mutatingwebhookconfiguration " + each.Name + "`"
			}
		}
		return nil
	})
	return fmt.Sprintf("make the webhook %s work, or have its namespaceSelector leave out %s; if it is no longer needed, remove %s",
		match[1], builtin.StorageName, holder)
}

// failedClaim returns a claim that still waits after our provisioner has failed on it, and the reason.
func failedClaim(ctx context.Context, admin *kube.Client, namespace string) (name, reason string) {
	claims, _ := admin.PersistentVolumeClaims(namespace).All(ctx, metav1.ListOptions{})
	for _, claim := range claims {
		if claim.Spec.VolumeName != "" || claim.Annotations["volume.kubernetes.io/storage-provisioner"] != builtin.Provisioner {
			continue
		}
		events, _ := admin.Events(claim.Namespace).All(ctx,
			metav1.ListOptions{FieldSelector: "reason=ProvisioningFailed,involvedObject.uid=" + string(claim.UID)})
		if len(events) > 0 {
			return claim.Namespace + "/" + claim.Name, health.Quote(events[len(events)-1].Message)
		}
	}
	return "", ""
}
