package manifest

import (
	"fmt"
	"slices"
	"strings"
)

// removal says when the API server stopped serving some kinds at one version.
type removal struct {
	version string
	// kinds is separated by spaces; empty for every kind that no earlier row names.
	kinds string
	minor int
	// successor is empty if nothing took their place.
	successor string
}

const (
	admission   = "admissionregistration.k8s.io/"
	flowControl = "flowcontrol.apiserver.k8s.io/"
	networking  = "networking.k8s.io/"
	rbac        = "rbac.authorization.k8s.io/"
	storage     = "storage.k8s.io/"
)

// removals is a table, because Kubernetes' own types say this only until they are deleted. A test
// holds it against those that remain.
var removals = []removal{
	{"extensions/v1beta1", "Ingress", 22, networking + "v1"},
	{"extensions/v1beta1", "NetworkPolicy", 16, networking + "v1"},
	{"extensions/v1beta1", "PodSecurityPolicy", 16, ""},
	{"extensions/v1beta1", "", 16, "apps/v1"},
	{"apps/v1beta1", "", 16, "apps/v1"},
	{"apps/v1beta2", "", 16, "apps/v1"},
	{"apiextensions.k8s.io/v1beta1", "", 22, "apiextensions.k8s.io/v1"},
	{"apiregistration.k8s.io/v1beta1", "", 22, "apiregistration.k8s.io/v1"},
	{"autoscaling/v2beta1", "", 25, "autoscaling/v2"},
	{"autoscaling/v2beta2", "", 26, "autoscaling/v2"},
	{"batch/v1beta1", "", 25, "batch/v1"},
	{"certificates.k8s.io/v1alpha1", "ClusterTrustBundle", 37, "certificates.k8s.io/v1"},
	{"certificates.k8s.io/v1beta1", "CertificateSigningRequest", 22, "certificates.k8s.io/v1"},
	{"coordination.k8s.io/v1beta1", "Lease", 22, "coordination.k8s.io/v1"},
	{"discovery.k8s.io/v1beta1", "", 25, "discovery.k8s.io/v1"},
	{"events.k8s.io/v1beta1", "", 25, "events.k8s.io/v1"},
	{"node.k8s.io/v1beta1", "RuntimeClass", 25, "node.k8s.io/v1"},
	{"policy/v1beta1", "PodSecurityPolicy", 25, ""},
	{"policy/v1beta1", "", 25, "policy/v1"},
	{"scheduling.k8s.io/v1beta1", "PriorityClass", 22, "scheduling.k8s.io/v1"},
	{admission + "v1alpha1", "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding", 32, admission + "v1"},
	{admission + "v1beta1", "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding", 34, admission + "v1"},
	{admission + "v1beta1", "MutatingWebhookConfiguration ValidatingWebhookConfiguration", 22, admission + "v1"},
	{flowControl + "v1beta1", "", 26, flowControl + "v1"},
	{flowControl + "v1beta2", "", 29, flowControl + "v1"},
	{flowControl + "v1beta3", "", 32, flowControl + "v1"},
	{networking + "v1beta1", "Ingress IngressClass", 22, networking + "v1"},
	{networking + "v1beta1", "IPAddress ServiceCIDR", 37, networking + "v1"},
	{rbac + "v1beta1", "", 22, rbac + "v1"},
	{storage + "v1alpha1", "CSIStorageCapacity VolumeAttachment", 24, storage + "v1"},
	{storage + "v1alpha1", "VolumeAttributesClass", 35, storage + "v1"},
	{storage + "v1beta1", "CSIDriver CSINode StorageClass VolumeAttachment", 22, storage + "v1"},
	{storage + "v1beta1", "CSIStorageCapacity", 27, storage + "v1"},
	{storage + "v1beta1", "VolumeAttributesClass", 37, storage + "v1"},
}

// checkServed refuses an object whose API version Kubernetes 1.minor no longer has.
func checkServed(object Object, minor int) error {
	at := slices.IndexFunc(removals, func(r removal) bool {
		return r.version == object.APIVersion && (r.kinds == "" || slices.Contains(strings.Fields(r.kinds), object.Kind))
	})
	if at < 0 || minor < removals[at].minor {
		return nil
	}
	remedy := "remove it, and label namespaces for Pod Security admission instead"
	if successor := removals[at].successor; successor != "" {
		remedy = "write it for " + successor + ", whose fields may differ"
	}
	return fmt.Errorf("Kubernetes has not served it as %s since 1.%d; %s", //nolint:staticcheck // A name.
		object.APIVersion, removals[at].minor, remedy)
}
