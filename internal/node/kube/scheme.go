package kube

import (
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// Scheme holds only the API groups that the node uses, and is built on first use.
// client-go's own holds every group, and would be built at each start of `hyperkube node`.
var Scheme = sync.OnceValue(func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	groups := runtime.NewSchemeBuilder(
		admissionv1.AddToScheme, appsv1.AddToScheme, batchv1.AddToScheme, certificatesv1.AddToScheme, coordinationv1.AddToScheme,
		corev1.AddToScheme, discoveryv1.AddToScheme, networkingv1.AddToScheme, rbacv1.AddToScheme, storagev1.AddToScheme,
	)
	utilruntime.Must(groups.AddToScheme(scheme))
	return scheme
})

var codecs = sync.OnceValue(func() runtime.NegotiatedSerializer {
	return serializer.NewCodecFactory(Scheme()).WithoutConversion()
})

// Nodes returns the client of that resource.
func (c *Client) Nodes() Resource[corev1.Node, *corev1.Node] {
	return Of[corev1.Node](c, "")
}

// PersistentVolumeClaims returns the client of that resource.
func (c *Client) PersistentVolumeClaims(namespace string) Resource[corev1.PersistentVolumeClaim, *corev1.PersistentVolumeClaim] {
	return Of[corev1.PersistentVolumeClaim](c, namespace)
}

// Pods returns the client of that resource.
func (c *Client) Pods(namespace string) Resource[corev1.Pod, *corev1.Pod] {
	return Of[corev1.Pod](c, namespace)
}

// Secrets returns the client of that resource.
func (c *Client) Secrets(namespace string) Resource[corev1.Secret, *corev1.Secret] {
	return Of[corev1.Secret](c, namespace)
}

// ConfigMaps returns the client of that resource.
func (c *Client) ConfigMaps(namespace string) Resource[corev1.ConfigMap, *corev1.ConfigMap] {
	return Of[corev1.ConfigMap](c, namespace)
}

// Services returns the client of that resource.
func (c *Client) Services(namespace string) Resource[corev1.Service, *corev1.Service] {
	return Of[corev1.Service](c, namespace)
}

// Events returns the client of that resource.
func (c *Client) Events(namespace string) Resource[corev1.Event, *corev1.Event] {
	return Of[corev1.Event](c, namespace)
}

// Deployments returns the client of that resource.
func (c *Client) Deployments(namespace string) Resource[appsv1.Deployment, *appsv1.Deployment] {
	return Of[appsv1.Deployment](c, namespace)
}

// DaemonSets returns the client of that resource.
func (c *Client) DaemonSets(namespace string) Resource[appsv1.DaemonSet, *appsv1.DaemonSet] {
	return Of[appsv1.DaemonSet](c, namespace)
}

// StatefulSets returns the client of that resource.
func (c *Client) StatefulSets(namespace string) Resource[appsv1.StatefulSet, *appsv1.StatefulSet] {
	return Of[appsv1.StatefulSet](c, namespace)
}

// ReplicaSets returns the client of that resource.
func (c *Client) ReplicaSets(namespace string) Resource[appsv1.ReplicaSet, *appsv1.ReplicaSet] {
	return Of[appsv1.ReplicaSet](c, namespace)
}

// Jobs returns the client of that resource.
func (c *Client) Jobs(namespace string) Resource[batchv1.Job, *batchv1.Job] {
	return Of[batchv1.Job](c, namespace)
}

// Leases returns the client of that resource.
func (c *Client) Leases(namespace string) Resource[coordinationv1.Lease, *coordinationv1.Lease] {
	return Of[coordinationv1.Lease](c, namespace)
}

// CertificateSigningRequests returns the client of that resource.
func (c *Client) CertificateSigningRequests() Resource[certificatesv1.CertificateSigningRequest, *certificatesv1.CertificateSigningRequest] {
	return Of[certificatesv1.CertificateSigningRequest](c, "")
}
