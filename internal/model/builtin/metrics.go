package builtin

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	// MetricsName is that of metrics-server's pod.
	MetricsName = "hyperkube-metrics"
	// MetricsAPI is what `kubectl top` asks.
	MetricsAPI = "/apis/metrics.k8s.io/v1beta1"
)

// apiService is the part of the aggregator's type that we set, whose module this one does not import.
type apiService struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Service struct {
			Namespace string `json:"namespace"`
			Name      string `json:"name"`
		} `json:"service"`
		Group                 string `json:"group"`
		Version               string `json:"version"`
		InsecureSkipTLSVerify bool   `json:"insecureSkipTLSVerify"`
		GroupPriorityMinimum  int    `json:"groupPriorityMinimum"`
		VersionPriority       int    `json:"versionPriority"`
	} `json:"spec"`
}

func (a *apiService) DeepCopyObject() runtime.Object {
	copied := *a
	a.DeepCopyInto(&copied.ObjectMeta)
	return &copied
}

func metrics(s Settings) []Object {
	const port = 10250
	// It verifies each kubelet against the cluster's CA.
	w := newWorkload(Metrics, system, MetricsName, "48Mi", "metrics-server", "--secure-port=10250", "--cert-dir=/tmp",
		"--kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname", "--kubelet-use-node-status-port", "--metric-resolution=15s")
	if s.Hardened() {
		w.container().Command = append(w.container().Command, "--tls-cipher-suites="+StrongCiphers)
	}
	w.mount("tmp", "/tmp", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	w.probe(corev1.URISchemeHTTPS, port, "/livez", port, "/readyz")
	service := &corev1.Service{ObjectMeta: named(system, MetricsName), Spec: corev1.ServiceSpec{
		Selector: w.Labels, Ports: []corev1.ServicePort{{
			Name: "https", Protocol: corev1.ProtocolTCP, Port: 443, TargetPort: intstr.FromInt32(port),
		}},
	}}
	api := &apiService{ObjectMeta: named("", "v1beta1.metrics.k8s.io")}
	api.Spec.Service.Namespace, api.Spec.Service.Name, api.Spec.Group, api.Spec.Version = system, MetricsName, "metrics.k8s.io", "v1beta1"
	// Its own certificate is self-signed. What it is asked holds no secret.
	api.Spec.InsecureSkipTLSVerify, api.Spec.GroupPriorityMinimum, api.Spec.VersionPriority = true, 100, 100

	viewers := &rbacv1.ClusterRole{
		ObjectMeta: named("", MetricsName+"-viewer"),
		Rules:      []rbacv1.PolicyRule{rule("get list watch", "metrics.k8s.io", "pods nodes")},
	}
	viewers.Labels = map[string]string{"rbac.authorization.k8s.io/aggregate-to-view": "true"}
	self := account(system, MetricsName)
	return slices.Concat(
		identity(system, MetricsName, rule("get", "", "nodes/metrics"), rule("get list watch", "", "pods nodes")),
		[]Object{
			bind("", MetricsName+"-delegator", "system:auth-delegator", self),
			bind(system, MetricsName+"-authentication", "extension-apiserver-authentication-reader", self),
			object(rbac, "ClusterRole", viewers), object("v1", "Service", service), w.onOneNode(),
			object("apiregistration.k8s.io/v1", "APIService", api),
		})
}
