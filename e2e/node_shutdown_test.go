//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/e2e/testnode"
)

// checkReserve requires that the kernel holds the pods to less memory and fewer processes than the machine has.
func checkReserve(t *testing.T, n *testnode.Node) {
	limit := func(controller, files string) int64 {
		text := n.Shell("cd /sys/fs/cgroup; cd " + controller + " 2>/dev/null || true; cd kubepods; cat " + files + " 2>/dev/null | sort -n | tail -1")
		number, err := strconv.ParseInt(text, 10, 64)
		must(t, err)
		return number
	}
	var node corev1.Node
	must(t, json.Unmarshal([]byte(n.Kubectl("get", "node", n.Name, "--output=json")), &node))
	threads, err := strconv.ParseInt(n.Shell("cat /proc/sys/kernel/pid_max /proc/sys/kernel/threads-max | sort -n | head -1"), 10, 64)
	must(t, err)
	memory := node.Status.Capacity.Memory().Value()
	allMemory, allPids, podPids := limit("memory", "memory.max memory.limit_in_bytes"), limit("pids", "pids.max"), limit("pids", "besteffort/pod*/pids.max")
	t.Logf("pods may have %d of %d MiB, and %d of %d threads; one pod %d", allMemory>>20, memory>>20, allPids, threads, podPids)
	if allMemory > memory-64<<20 || node.Status.Allocatable.Memory().Value() > allMemory || allPids > threads-500 || podPids >= allPids {
		t.Error("too little is reserved")
	}
}

// slowPod has no controller, and takes longer to stop than the 5 s that logind would wait.
const slowPod = `apiVersion: v1
kind: Pod
metadata: {name: slow, namespace: kube-system}
spec:
  nodeName: %s
  volumes: [{name: notes, hostPath: {path: /srv/slow, type: DirectoryOrCreate}}]
  containers:
  - name: slow
    image: %q
    volumeMounts: [{name: notes, mountPath: /notes}]
    lifecycle: {preStop: {exec: {command: [sh, -c, "busybox sleep 7; echo saved >/notes/stopped"]}}}
`

// startSlowPod runs it on a node that has the workload's image.
func startSlowPod(master, n *testnode.Node) {
	master.WriteFile("/root/slow.yaml", fmt.Sprintf(slowPod, n.Name, testnode.WorkloadImage), 0o644)
	master.Kubectl("apply", "--filename=/root/slow.yaml")
	master.Kubectl("wait", "--for=condition=Ready", "--timeout=4m", "--filename=/root/slow.yaml")
	n.Await("45s", "sh", "-c", "hyperkube node check | grep -w shutdown")
}

// shutDownSlowly requires that a shutdown waits for the slow pod.
func shutDownSlowly(t *testing.T, n *testnode.Node) {
	n.Shutdown()
	if note, err := os.ReadFile(n.Path("/srv/slow/stopped")); string(note) != "saved\n" {
		t.Errorf("the pod has left %q: %v", note, err)
	}
}

// awaitPodsAfterShutdown waits until the slow pod runs again, and no pod is left that has ended but a Job's.
func awaitPodsAfterShutdown(t *testing.T, master *testnode.Node) {
	testnode.Until(t, "the pods to run again", func() error {
		text, err := master.Try("kubectl", "get", "pods", "--all-namespaces", "--selector=!job-name", "--output=json")
		var pods corev1.PodList
		if err == nil {
			err = json.Unmarshal([]byte(text), &pods)
		}
		for _, pod := range pods.Items {
			if pod.Status.Phase != corev1.PodRunning {
				return fmt.Errorf("%s: %+v", pod.Name, pod.Status)
			}
		}
		return err
	})
	master.Await("", "kubectl", "wait", "--for=condition=Ready", "--timeout=10s", "--filename=/root/slow.yaml")
}
