package minor

import "hyperpack/internal/model/component"

// Default is the version of a spec that names none and has no lock. It is a final release that builds with the README's Go.
const Default = "v1.37.3"

const (
	admission   = "admissionregistration.k8s.io/"
	flowControl = "flowcontrol.apiserver.k8s.io/"
	networking  = "networking.k8s.io/"
	rbac        = "rbac.authorization.k8s.io/"
	storage     = "storage.k8s.io/"
)

// table lists the removals itself, because Kubernetes' own types say this only until they are deleted. A test holds
// it against those that remain.
var table = []Minor{
	{Number: 16, Removed: []Removal{
		{"extensions/v1beta1", "NetworkPolicy", networking + "v1"},
		{"extensions/v1beta1", "PodSecurityPolicy", ""},
		{"extensions/v1beta1", "", "apps/v1"},
		{"apps/v1beta1", "", "apps/v1"},
		{"apps/v1beta2", "", "apps/v1"},
	}},
	{Number: 22, Removed: []Removal{
		{"extensions/v1beta1", "Ingress", networking + "v1"},
		{"apiextensions.k8s.io/v1beta1", "", "apiextensions.k8s.io/v1"},
		{"apiregistration.k8s.io/v1beta1", "", "apiregistration.k8s.io/v1"},
		{"certificates.k8s.io/v1beta1", "CertificateSigningRequest", "certificates.k8s.io/v1"},
		{"coordination.k8s.io/v1beta1", "Lease", "coordination.k8s.io/v1"},
		{"scheduling.k8s.io/v1beta1", "PriorityClass", "scheduling.k8s.io/v1"},
		{admission + "v1beta1", "MutatingWebhookConfiguration ValidatingWebhookConfiguration", admission + "v1"},
		{networking + "v1beta1", "Ingress IngressClass", networking + "v1"},
		{rbac + "v1beta1", "", rbac + "v1"},
		{storage + "v1beta1", "CSIDriver CSINode StorageClass VolumeAttachment", storage + "v1"},
	}},
	{Number: 24, Removed: []Removal{
		{storage + "v1alpha1", "CSIStorageCapacity VolumeAttachment", storage + "v1"},
	}},
	{Number: 25, Removed: []Removal{
		{"autoscaling/v2beta1", "", "autoscaling/v2"},
		{"batch/v1beta1", "", "batch/v1"},
		{"discovery.k8s.io/v1beta1", "", "discovery.k8s.io/v1"},
		{"events.k8s.io/v1beta1", "", "events.k8s.io/v1"},
		{"node.k8s.io/v1beta1", "RuntimeClass", "node.k8s.io/v1"},
		{"policy/v1beta1", "PodSecurityPolicy", ""},
		{"policy/v1beta1", "", "policy/v1"},
	}},
	{Number: 26, Removed: []Removal{
		{"autoscaling/v2beta2", "", "autoscaling/v2"},
		{flowControl + "v1beta1", "", flowControl + "v1"},
	}},
	{Number: 27, Removed: []Removal{
		{storage + "v1beta1", "CSIStorageCapacity", storage + "v1"},
	}},
	{Number: 29, Removed: []Removal{
		{flowControl + "v1beta2", "", flowControl + "v1"},
	}},
	{Number: 32, Removed: []Removal{
		{admission + "v1alpha1", "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding", admission + "v1"},
		{flowControl + "v1beta3", "", flowControl + "v1"},
	}},
	{Number: 34, Removed: []Removal{
		{admission + "v1beta1", "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding", admission + "v1"},
	}},
	{
		Number: 35, Tested: "v1.35.4",
		// Neither crictl v1.34.0 nor v1.36.0 compiles at these pins.
		Bundled: map[string]string{component.Helm: "v4.1.4"}, MaxChartFile: 5 << 20,
		Removed: []Removal{
			{storage + "v1alpha1", "VolumeAttributesClass", storage + "v1"},
		},
	},
	{
		Number: 36, Tested: "v1.36.3",
		Bundled: map[string]string{component.Helm: "v4.2.4", component.Crictl: "v1.36.0"}, MaxChartFile: 5 << 20,
	},
	{
		Number: 37, Tested: Default,
		Bundled: map[string]string{component.Helm: "v4.3.2", component.Crictl: "v1.37.0"},
		Removed: []Removal{
			{"certificates.k8s.io/v1alpha1", "ClusterTrustBundle", "certificates.k8s.io/v1"},
			{networking + "v1beta1", "IPAddress ServiceCIDR", networking + "v1"},
			{storage + "v1beta1", "VolumeAttributesClass", storage + "v1"},
		},
	},
	{
		Number: 38, Tested: "v1.38.0-rc.0", Toolchain: "go1.27.3",
		Bundled: map[string]string{component.Helm: "v4.3.3", component.Crictl: "v1.37.0"}, Adapted: []string{component.Helm},
		// Upstream ends support here for a runtime that cannot name its cgroup driver.
		Containerd: "v2.0",
		Removed: []Removal{
			{admission + "v1alpha1", "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding", admission + "v1"},
			{"coordination.k8s.io/v1alpha2", "LeaseCandidate", "coordination.k8s.io/v1beta1"},
			{"resource.k8s.io/v1beta1", "", "resource.k8s.io/v1"},
		},
	},
}
