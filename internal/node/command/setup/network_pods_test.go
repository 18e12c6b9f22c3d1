package setup

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
)

// onePod is a runtime with one pod on the bridge, and a kubelet that replaces its sandbox at once.
type onePod struct {
	machine.Runtime
	node     *fakenode.Node
	restarts int
	// address and bridge are what the next sandbox gets.
	address, bridge string
}

func (r *onePod) id() string { return fmt.Sprint("a", r.restarts) }

func (r *onePod) start() {
	r.node.Delete(podnet.LeaseDir)
	r.node.Write(podnet.LeaseDir+"/"+r.address, r.id()+"\r\neth0")
	r.node.Write(podnet.ResultDirs[0]+"/hyperkube-"+r.id()+"-eth0",
		`{"result": {"interfaces": [{"name": "veth1"}, {"mac": "02:00:00:00:00:03", "sandbox": "/run/netns/a"}]}}`)
	r.node.PutLink(machine.Link{Name: "veth1", Master: r.bridge, Up: true})
}

func (r *onePod) Pods(context.Context) ([]machine.Pod, error) {
	return []machine.Pod{{ID: r.id(), Namespace: "x", Name: "web", Running: true, Labels: map[string]string{podUIDLabel: "uid"}}}, nil
}

func (r *onePod) RemovePods(context.Context, []machine.Pod) error {
	r.restarts++
	r.start()
	return nil
}

func TestADamagedPodIsRestartedOnce(t *testing.T) {
	n := fakenode.New(t)
	runtime := &onePod{node: n, address: "10.244.0.2", bridge: podnet.Device}
	n.Runtime = func(string) machine.Runtime { return runtime }
	useRange := func(podRange string) {
		text, _ := podnet.ConfigWithAgent([]netip.Prefix{netip.MustParsePrefix(podRange)}, 1450)
		n.Write(podnet.File, text)
	}
	w := &want{Node: &state.Node{}, Plan: &render.Plan{Settings: kubeenv.Env{NodeIP: netip.MustParseAddr("192.0.2.1")}}}
	// expect runs the phase three times. Only the first may change anything.
	expect := func(restarts int, change string) {
		t.Helper()
		for run := range 3 {
			seen, err := observePods(t.Context(), n.Machine, w)
			actions, _ := planPods(w, seen)
			var changes string
			for _, action := range actions {
				changes += action.String()
			}
			if err == nil {
				err = n.Apply(t.Context(), actions...)
			}
			if err != nil || runtime.restarts != restarts || run == 0 && !strings.Contains(changes, change) || run > 0 && changes != "" {
				t.Fatalf("run %d: %d restarts, %q, %v", run, runtime.restarts, changes, err)
			}
		}
	}
	useRange("10.244.0.0/24")
	runtime.start()
	expect(0, "")

	useRange("10.244.1.0/24")
	runtime.address = "10.244.1.2"
	expect(1, "restart the pod x/web, since its address 10.244.0.2 is not in the node's range")
	n.PutLink(machine.Link{Name: "veth1"})
	expect(2, "not on the bridge")

	runtime.bridge = ""
	runtime.start()
	expect(3, "not on the bridge")
	if !strings.Contains(n.Said(), "x/web was restarted, but its interface is not on the bridge") {
		t.Error(n.Said())
	}
	runtime.bridge = podnet.Device
	runtime.start()
	expect(3, state.PodsFile.Path)
	n.PutLink(machine.Link{Name: "veth1"})
	expect(4, "not on the bridge")
}

func TestWhichPodsHoldTheNodesAddress(t *testing.T) {
	for _, field := range []string{"status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs", "spec.nodeName"} {
		for _, hostNetwork := range []bool{false, true} {
			from := &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: field}}
			pod := &corev1.PodSpec{HostNetwork: hostNetwork, Containers: []corev1.Container{{Env: []corev1.EnvVar{{}, {ValueFrom: from}}}}}
			free := field == "spec.nodeName" || !hostNetwork && slices.Contains([]string{"status.podIP", "status.podIPs"}, field)
			if holdsNodeAddress(pod) == free {
				t.Errorf("%s, hostNetwork %t: holds it: %t", field, hostNetwork, !free)
			}
		}
	}
}
