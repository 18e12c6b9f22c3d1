package charts

import (
	"context"
	"encoding/json"
	"strings"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"hyperpack/internal/node/machine"
)

// stableKinds are those that the build shows to a chart. A test holds them against client-go's scheme,
// which is too slow to build at each start of `hyperkube node`.
var stableKinds = map[string]string{
	"v1": "Binding ComponentStatus ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume PersistentVolumeClaim " +
		"Pod PodTemplate RangeAllocation ReplicationController ResourceQuota Secret Service ServiceAccount",
	"admissionregistration.k8s.io/v1": "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration " +
		"ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
	"apiextensions.k8s.io/v1":         "CustomResourceDefinition",
	"apiregistration.k8s.io/v1":       "APIService",
	"apps/v1":                         "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet",
	"authentication.k8s.io/v1":        "SelfSubjectReview TokenRequest TokenReview",
	"authorization.k8s.io/v1":         "LocalSubjectAccessReview SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview",
	"autoscaling/v1":                  "HorizontalPodAutoscaler Scale",
	"autoscaling/v2":                  "HorizontalPodAutoscaler",
	"batch/v1":                        "CronJob Job",
	"certificates.k8s.io/v1":          "CertificateSigningRequest ClusterTrustBundle PodCertificateRequest",
	"coordination.k8s.io/v1":          "Lease",
	"discovery.k8s.io/v1":             "EndpointSlice",
	"events.k8s.io/v1":                "Event",
	"flowcontrol.apiserver.k8s.io/v1": "FlowSchema PriorityLevelConfiguration",
	"networking.k8s.io/v1":            "IPAddress Ingress IngressClass NetworkPolicy ServiceCIDR",
	"node.k8s.io/v1":                  "RuntimeClass",
	"policy/v1":                       "Eviction PodDisruptionBudget",
	"rbac.authorization.k8s.io/v1":    "ClusterRole ClusterRoleBinding Role RoleBinding",
	"resource.k8s.io/v1":              "DeviceClass DeviceTaintRule ResourceClaim ResourceClaimTemplate ResourceSlice",
	"scheduling.k8s.io/v1":            "PriorityClass",
	"storage.k8s.io/v1":               "CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment VolumeAttributesClass",
	"storagemigration.k8s.io/v1":      "StorageVersionMigration",
}

// clusterAPIs lists what an install finds in .Capabilities.APIVersions: the stable kinds, and what the cluster serves
// if it answers. The stable kinds always count, since the cluster may still run an older Kubernetes.
func clusterAPIs(ctx context.Context, m *machine.Machine) (apis []string) {
	for version, kinds := range stableKinds {
		apis = append(apis, version)
		for kind := range strings.FieldsSeq(kinds) {
			apis = append(apis, version+"/"+kind)
		}
	}
	var served apidiscoveryv2.APIGroupDiscoveryList
	_ = withCluster(m, func(c *cluster) error {
		// This form has every kind in one answer, which no broken extension server holds up.
		request := c.api.REST(schema.GroupVersion{}).Get().RequestURI("/apis").
			SetHeader("Accept", "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList")
		body, err := machine.Ask(ctx, request.DoRaw)
		if err != nil {
			return err
		}
		return json.Unmarshal(body, &served)
	})
	for _, group := range served.Items {
		for _, v := range group.Versions {
			version := group.Name + "/" + v.Version
			apis = append(apis, version)
			for _, resource := range v.Resources {
				if resource.ResponseKind != nil {
					apis = append(apis, version+"/"+resource.ResponseKind.Kind)
				}
			}
		}
	}
	return apis
}
