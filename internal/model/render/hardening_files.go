package render

// What Pod Security enforces in a hardened cluster, where a namespace's labels do not say otherwise.
// The version is fixed, so that no upgrade starts to refuse a pod.
const (
	PodSecurityLevel   = "baseline"
	PodSecurityVersion = "v1.35"
)

const admissionText = `apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: PodSecurity
  configuration:
    apiVersion: pod-security.admission.config.k8s.io/v1
    kind: PodSecurityConfiguration
    defaults:
      enforce: ` + PodSecurityLevel + `
      enforce-version: ` + PodSecurityVersion + `
      warn: restricted
      audit: restricted
    exemptions:
      namespaces: [kube-system]
- name: EventRateLimit
  configuration:
    apiVersion: eventratelimit.admission.k8s.io/v1alpha1
    kind: Configuration
    limits:
    - {type: Namespace, qps: 50, burst: 500}
`

const authenticationText = `apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
anonymous:
  enabled: true
  conditions:
  # The kubelet's probes and balancers have no credential.
  - path: /healthz
  - path: /livez
  - path: /readyz
  - path: /version
  # A joining node learns the cluster's CA here.
  - path: /api/v1/namespaces/kube-public/configmaps/cluster-info
`

const auditPolicyText = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
omitManagedFields: true
# The first rule that matches counts. What an idle cluster repeats is left out, to spare the disk.
rules:
- level: None
  nonResourceURLs: ["*"]
- level: None
  users: [system:apiserver]
- level: None
  users: [system:kube-controller-manager]
  verbs: [get, list, watch]
- level: None
  users: [system:kube-controller-manager]
  namespaces: [kube-system]
  resources:
  - resources: [serviceaccounts/token]

# Every use of a Secret, and every way into a pod or a node.
- level: Metadata
  resources:
  - resources: [secrets, pods/attach, pods/exec, pods/log, pods/portforward, pods/proxy, services/proxy, nodes/proxy]

- level: None
  verbs: [get, list, watch]
- level: None
  verbs: [create, update, patch]
  resources:
  - resources: [events]
  - {group: events.k8s.io}
  - {group: coordination.k8s.io}
  - {group: authentication.k8s.io}
  - {group: authorization.k8s.io}
- level: None
  userGroups: [system:nodes, system:serviceaccounts:kube-system]
  resources:
  - resources: ["*/status", endpoints]
  - {group: apps, resources: ["*/status"]}
  - {group: autoscaling, resources: ["*/status"]}
  - {group: batch, resources: ["*/status"]}
  - {group: policy, resources: ["*/status"]}
  - {group: discovery.k8s.io}

# Who was given which right. No other request's body is logged, since any could hold a password.
- level: Request
  resources:
  - {group: rbac.authorization.k8s.io}
- level: Metadata
`
