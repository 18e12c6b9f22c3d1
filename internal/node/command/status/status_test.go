package status

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/runningnode"
	"hyperpack/internal/testkit/treetest"
)

// want checks the health, and the printed table with its columns closed up.
func want(t *testing.T, n *runningnode.Node, healthy bool, parts ...string) *Status {
	t.Helper()
	s, err := Read(t.Context(), n.Machine)
	n.Must(err)
	var table strings.Builder
	n.Must(s.Print(&table))
	for _, part := range parts {
		if s.Healthy != healthy || !strings.Contains(strings.Join(strings.Fields(table.String()), " "), part) {
			t.Errorf("want healthy=%t and %q, got %t and:\n%s", healthy, part, s.Healthy, &table)
		}
	}
	return s
}

func TestTheReleasedKeysStay(t *testing.T) {
	n := runningnode.New(t, "KUBE_MODE: units")
	n.Must(state.Outcome{Phase: state.Finished, Message: "fine"}.Publish(n.Machine, "v1"))
	s := want(t, n, true, "set-up finished: fine", "etcd unit healthy", "node1 Node healthy")
	s.Parts = s.Parts[:1]
	const released = `{"release":"v1.37.2","setup":{"phase":"finished","message":"fine"},"name":"node1","role":"control plane",` +
		`"mode":"units","parts":[{"name":"containerd","form":"runtime"}],"healthy":true}`
	if got, _ := json.Marshal(s); string(got) != released {
		t.Errorf("got %s", got)
	}
}

func TestKubeadmsServersAreCovered(t *testing.T) {
	n := runningnode.New(t, "KUBE_MODE: kubeadm")
	n.StaticPod(component.Etcd, "--listen-metrics-urls=http://127.0.0.1:2381")
	n.StaticPod(component.APIServer, "--secure-port=6443")
	n.StaticPod(component.Scheduler, "--v=2")
	want(t, n, true, "etcd static pod healthy kube-apiserver static pod healthy kube-scheduler static pod healthy")
	n.Crashes[component.Scheduler] = "Error: no such profile"
	n.Pass(time.Minute)
	want(t, n, false, "kube-scheduler static pod kube-scheduler keeps exiting: Error: no such profile; see `tail /var/log/pods/")
}

func TestMaskedUnitsAreTheOperatorsChoice(t *testing.T) {
	n := runningnode.New(t, "KUBE_MODE: units")
	n.Systemctl("stop", component.Proxy)
	want(t, n, false, "kube-proxy does not run")
	n.Mask(component.Proxy, true)
	n.Mask(installtree.MonitorUnit, true)
	want(t, n, true, "masked kube-proxy.service, hyperkube-monitor.service")
	n.Systemctl("stop", component.Scheduler)
	n.Mask(component.Scheduler, true)
	want(t, n, false, "kube-scheduler.service is masked")
}

func TestAnInstallIsInterruptedOnceNobodyHoldsTheLock(t *testing.T) {
	n := runningnode.New(t, "")
	n.Write(state.InterruptedMark, "")
	held, err := n.TryLock(machine.NodeLock)
	n.Must(err)
	want(t, n, false, "install under way")
	held.Close()
	want(t, n, false, "install interrupted")
}

func TestANodeThatIsNotSetUpOrNotReadyIsNotHealthy(t *testing.T) {
	want(t, runningnode.Planned(t, ""), false, "not run since boot")
	want(t, runningnode.New(t, "KUBE_BRIDGE: false"), false, "not Ready: cni plugin not initialized")
}

func TestTheProductIsShownAndASymptomPointsToItsCause(t *testing.T) {
	n := runningnode.New(t, "KUBE_MODE: units")
	release := treetest.Release(fakenode.Version)
	release.Product = &releaseinfo.Product{Name: "acme-shop", Version: "2.1.0"}
	n.Unpack(release)
	want(t, n, true, "product acme-shop 2.1.0 release")
	n.Systemctl("stop", component.APIServer)
	s := want(t, n, false, `node1 Node fails because of "servers"`, "Remedy: run `systemctl start kube-apiserver.service`")
	if s.Cause == nil || s.Cause.Detail != "kube-apiserver does not run" {
		t.Errorf("the cause is %+v", s.Cause)
	}
}
