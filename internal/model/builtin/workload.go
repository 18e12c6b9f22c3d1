package builtin

import (
	"net"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	// Image is each node's own name for the hyperkube image of its release. So one workload fits nodes
	// of different releases, and a node's upgrade is all that it takes to upgrade its pods.
	Image = "localhost/hyperkube:current"
	// PodLabel is on every pod that runs from Image. Its value is the workload's name.
	PodLabel = "hyperkube/builtin"
	// nobody is the user of the pods that need no privilege.
	nobody = 65534
	// controlPlaneLabel is also a taint. A kubelet may not give it to itself.
	controlPlaneLabel = "node-role.kubernetes.io/control-plane"
)

// workload is a built-in's pod. Its container, ServiceAccount and controller have its name.
type workload struct {
	namespace, name string
	corev1.PodTemplateSpec
}

// newWorkload returns a pod with no privilege that runs `hyperkube ARGS`, on the nodes that can.
func newWorkload(of Name, namespace, name, memory string, args ...string) *workload {
	w := &workload{namespace: namespace, name: name}
	w.Labels = map[string]string{PodLabel: name}
	w.Spec = corev1.PodSpec{
		ServiceAccountName: name, PriorityClassName: "system-cluster-critical",
		NodeSelector: map[string]string{of.NodeLabel(): "true"},
		Tolerations: []corev1.Toleration{
			{Key: controlPlaneLabel, Operator: corev1.TolerationOpExists},
			{Key: "CriticalAddonsOnly", Operator: corev1.TolerationOpExists},
		},
		SecurityContext: &corev1.PodSecurityContext{
			RunAsUser: new(int64(nobody)), RunAsGroup: new(int64(nobody)), RunAsNonRoot: new(true),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Containers: []corev1.Container{{
			Name: name, Image: Image, ImagePullPolicy: corev1.PullNever, Command: append([]string{"/hyperkube"}, args...),
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
				corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse(memory),
			}},
			SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
				Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			},
			TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		}},
	}
	return w
}

func (w *workload) container() *corev1.Container { return &w.Spec.Containers[0] }

// onHost puts the pod on the host's network. It reaches the API server as the kubelet does, by APIEndpointFile
// or else at the cluster's address, and so needs neither the pods' network nor kube-proxy.
func (w *workload) onHost(s Settings) {
	host, port, _ := net.SplitHostPort(s.APIServer)
	w.Spec.HostNetwork = true
	w.mount("way-in", apiEndpointDir, corev1.VolumeSource{
		HostPath: &corev1.HostPathVolumeSource{Path: apiEndpointDir, Type: new(corev1.HostPathDirectoryOrCreate)},
	})
	w.container().Env = append(w.container().Env,
		corev1.EnvVar{Name: "KUBERNETES_SERVICE_HOST", Value: host}, corev1.EnvVar{Name: "KUBERNETES_SERVICE_PORT", Value: port})
}

// onControlPlanes keeps the pod, and so its token, off the workers. No cordon or taint sends it elsewhere.
func (w *workload) onControlPlanes() {
	w.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: controlPlaneLabel, Operator: corev1.NodeSelectorOpExists}},
		}}},
	}}
	w.Spec.Tolerations = []corev1.Toleration{
		{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
		{Key: controlPlaneLabel, Operator: corev1.TolerationOpExists},
		{Key: "CriticalAddonsOnly", Operator: corev1.TolerationOpExists},
		// This matches no taint. It displaces the default toleration, with which the scheduler could choose a dead node.
		{Key: corev1.TaintNodeUnreachable, Value: "never", Effect: corev1.TaintEffectNoExecute},
	}
}

func (w *workload) mount(name, path string, source corev1.VolumeSource) {
	w.Spec.Volumes = append(w.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	w.container().VolumeMounts = append(w.container().VolumeMounts,
		corev1.VolumeMount{Name: name, MountPath: path, ReadOnly: source.EmptyDir == nil})
}

// probe has the kubelet ask the pod whether it is alive, and whether it is ready.
func (w *workload) probe(scheme corev1.URIScheme, livePort int32, live string, readyPort int32, ready string) {
	ask := func(port int32, path string, period, failures int32) *corev1.Probe {
		get := &corev1.HTTPGetAction{Scheme: scheme, Port: intstr.FromInt32(port), Path: path}
		if w.Spec.HostNetwork {
			get.Host = "127.0.0.1"
		}
		return &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{HTTPGet: get},
			PeriodSeconds: period, TimeoutSeconds: 10, FailureThreshold: failures,
		}
	}
	// Often at the start, for which set-up waits, and seldom after it. A pod that is not ready in half an hour is restarted.
	w.container().StartupProbe = ask(readyPort, ready, 1, 1800)
	w.container().ReadinessProbe = ask(readyPort, ready, 10, 2)
	w.container().LivenessProbe = ask(livePort, live, 60, 5)
}

func (w *workload) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{PodLabel: w.name}}
}

// onEachNode returns the DaemonSet.
func (w *workload) onEachNode() Object {
	return object("apps/v1", "DaemonSet", &appsv1.DaemonSet{
		ObjectMeta: named(w.namespace, w.name), Spec: appsv1.DaemonSetSpec{Selector: w.selector(), Template: w.PodTemplateSpec},
	})
}

// onOneNode returns the Deployment. Its number of replicas is left to the operator.
func (w *workload) onOneNode() Object {
	return object("apps/v1", "Deployment", &appsv1.Deployment{
		ObjectMeta: named(w.namespace, w.name), Spec: appsv1.DeploymentSpec{Selector: w.selector(), Template: w.PodTemplateSpec},
	})
}
