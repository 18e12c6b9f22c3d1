package builtin

import (
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
)

// inVolumeDir returns a CEL test of a path. A volume's own name has an underscore, and nothing below it passes,
// since its pod could have put a link there. A class's pathPattern begins with a namespace, which has none.
func inVolumeDir(path string) string {
	return fmt.Sprintf(`(%[1]s.matches('^%[2]s/([^/_]+/.*|[^/]*)$') && !%[1]s.matches('/[.]{1,2}(/|$)'))`, path, VolumeDir)
}

// storageAdmission holds the provisioner to VolumeDir. RBAC alone would let it run any pod, and give any host path to a claim.
func storageAdmission() []Object {
	const (
		outside = "the built-in storage keeps volumes only in " + VolumeDir + "; mount your disk there"
		helper  = "the provisioner may start only its helper pod, "
		mounted = "object.spec.volumes.exists(v, v.name == 'data' && v.hostPath.path == m.mountPath)"
	)
	eachContainer := func(test string) string { return "object.spec.containers.all(c, " + test + ")" }
	return slices.Concat(
		restrict(StorageName+"-pods", StorageName, StorageName, "pods", []admissionv1.OperationType{admissionv1.Create},
			requirement{
				"!has(object.spec.volumes) || object.spec.volumes.all(v, has(v.hostPath) ? v.name == 'data' && " + inVolumeDir("v.hostPath.path") +
					" : has(v.configMap) && v.configMap.name == '" + StorageName + "')", outside,
			},
			requirement{
				"object.spec.serviceAccountName == '" + helperName + "' && !has(object.spec.initContainers) && " +
					"![object.spec.?hostNetwork, object.spec.?hostPID, object.spec.?hostIPC].exists(on, on.orValue(false)) && " +
					eachContainer("!c.?securityContext.?privileged.orValue(false) && !c.?securityContext.?capabilities.?add.hasValue() && !has(c.ports)"),
				helper + "with no privilege",
			},
			// So it can neither read a volume, nor leave a link that the kubelet would follow out of the folder.
			requirement{
				eachContainer("c.image == '" + Image + "' && has(c.command) && " +
					"c.command in [['/bin/sh', '/script/setup'], ['/bin/sh', '/script/teardown']] && " +
					"!has(c.lifecycle) && !has(c.livenessProbe) && !has(c.readinessProbe) && !has(c.startupProbe) && !has(c.envFrom) && " +
					"c.env.all(e, e.name.startsWith('VOL_') && !has(e.valueFrom) && (e.name != 'VOL_DIR' || " +
					inVolumeDir("e.value") + " && !e.value.contains('$'))) && " +
					"c.volumeMounts.all(m, !has(m.subPath) && !has(m.subPathExpr) && (m.name == 'data' ? " + mounted + " : m.mountPath == '/script'))"),
				helper + "with the scripts of its ConfigMap",
			}),
		restrict(StorageName+"-volumes", StorageName, StorageName, "persistentvolumes",
			[]admissionv1.OperationType{admissionv1.Create, admissionv1.Update, admissionv1.Delete},
			requirement{
				"request.operation != 'CREATE' || [object.spec.?local.?path.orValue(object.spec.?hostPath.?path.orValue(''))].all(path, " +
					inVolumeDir("path") + " && !path.endsWith('/'))", outside,
			},
			requirement{
				"request.operation == 'CREATE' || oldObject.metadata.?annotations[?'" + ProvisionedBy + "'].orValue('') == '" + Provisioner + "'",
				"the provisioner may change only its own volumes",
			}))
}
