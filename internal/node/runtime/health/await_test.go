package health

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/runningnode"
)

const (
	limit   = time.Minute
	units   = "KUBE_MODE: units"
	badFlag = "I0101 00:00:00.0 1 a.go:1] starting\nError: unknown flag: --colour\nUsage:\n  more\n"
	refused = `E0101 00:00:00.0       1 run.go:72] "command failed" err="dial tcp 127.0.0.1:6443: connect: connection refused"` + "\n"
)

// await waits for a steady node, calls each before every try, and returns how long that took by the node's clock.
func await(n *runningnode.Node, each func(passed time.Duration)) (time.Duration, error) {
	start, watch := n.Clock.Now(), NewWatch(n.Machine, n.Record)
	err := watch.Await(n.T.Context(), limit, func(ctx context.Context) error {
		if each != nil {
			each(n.Clock.Now().Sub(start))
		}
		return watch.Steady(ctx)
	})
	return n.Clock.Now().Sub(start), err
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("want %q in: %v", part, err)
		}
	}
}

func TestACrashLoopEndsTheWaitEarlyWithTheServersOwnWords(t *testing.T) {
	for mode, log := range map[string]string{
		units: "journalctl -u kube-scheduler\n", "": "tail /var/log/pods/kube-system_kube-scheduler-node1_uid/kube-scheduler/*.log\n",
	} {
		n := runningnode.New(t, mode)
		n.Crashes[component.Scheduler] = badFlag
		took, err := await(n, nil)
		wantError(t, err, "kube-scheduler keeps exiting: Error: unknown flag: --colour\n", log, "KUBE_SCHEDULER_ARGS")
		if took > limit/4 {
			t.Errorf("%q: it took %s", mode, took)
		}
	}
}

func TestTheFirstServerInTheOrderOfNeedsIsBlamed(t *testing.T) {
	for _, mode := range []string{"", units} {
		n := runningnode.New(t, mode)
		n.Crashes[component.Scheduler], n.Crashes[component.APIServer] = badFlag, badFlag
		n.Crashes[component.Etcd] = `{"level":"fatal","ts":"0","msg":"failed","error":"listen tcp: bind: address already in use","stacktrace":"a\n\"b\""}`
		_, err := await(n, nil)
		wantError(t, err, `etcd keeps exiting: {"msg":"failed","error":"listen tcp: bind: address already in use"}`, "ss -ltnp")
	}
}

func TestAServerThatExitsForWantOfAnotherIsNotAtFault(t *testing.T) {
	for _, mode := range []string{"", units} {
		n := runningnode.New(t, mode)
		n.Crashes[component.ControllerManager] = refused
		if _, err := await(n, func(passed time.Duration) {
			if passed > limit*2/3 {
				clear(n.Crashes)
			}
		}); err != nil {
			t.Error(err)
		}
	}
	// Whatever it says, while the API server is away.
	n := runningnode.New(t, units)
	n.Systemctl("stop", component.APIServer)
	n.Crashes[component.ControllerManager] = badFlag
	took, err := await(n, nil)
	if wantError(t, err, "no progress for 1m0s: kube-apiserver does not run", "systemctl start kube-apiserver.service"); took < limit {
		t.Errorf("gave up after %s", took)
	}
}

// starting has a unit's process run without being ready, and returns a way to set what it has used.
func starting(n *runningnode.Node, name string) (use func(processor time.Duration, bytes int), ready func()) {
	i := slices.IndexFunc(n.Record.Servers, func(s state.Server) bool { return s.Name == name })
	url := n.Record.Servers[i].Ready
	n.Record.Servers[i].Ready = "https://127.0.0.1:6443/not/yet"
	n.Cluster.ErrorStatuses["/not/yet"] = http.StatusServiceUnavailable
	unit, err := n.Units.Show(n.T.Context(), name)
	n.Must(err)
	return func(processor time.Duration, bytes int) {
		n.Write(fmt.Sprintf("/proc/%d/stat", unit.MainPID), fmt.Sprintf("1 (a) b) S 0 0 0 0 0 0 0 0 0 0 %d 0 0 0", processor/tick))
		n.Write(fmt.Sprintf("/proc/%d/io", unit.MainPID), fmt.Sprintf("rchar: 1\nread_bytes: %d\n", bytes))
	}, func() { n.Record.Servers[i].Ready = url }
}

func TestTheDeadlineFollowsProgress(t *testing.T) {
	for name, each := range map[string]struct {
		processorShare float64
		bytesASecond   int
		finishes       bool
	}{"computing": {0.3, 0, true}, "reading": {0, 1 << 20, true}, "hung": {0, 0, false}, "retrying": {0.01, 100, false}} {
		n := runningnode.New(t, units)
		use, ready := starting(n, component.Scheduler)
		took, err := await(n, func(passed time.Duration) {
			if use(time.Duration(float64(passed)*each.processorShare), int(passed.Seconds())*each.bytesASecond); passed > 4*limit {
				ready()
			}
		})
		if (err == nil) != each.finishes || err != nil && took > limit*11/10 {
			t.Errorf("%s: after %s: %v", name, took, err)
		}
	}
}

func TestEachServerThatBecomesReadyIsProgress(t *testing.T) {
	n := runningnode.New(t, units)
	var readies []func()
	for _, name := range []string{component.ControllerManager, component.Scheduler, component.Proxy} {
		_, ready := starting(n, name)
		readies = append(readies, ready)
	}
	if _, err := await(n, func(passed time.Duration) {
		for _, ready := range readies[:min(int(passed/(limit*3/4)), len(readies))] {
			ready()
		}
	}); err != nil {
		t.Error(err)
	}
}

func TestAServerThatAnswersAndThenExitsIsNotSteady(t *testing.T) {
	n := runningnode.New(t, units)
	_, err := await(n, func(passed time.Duration) {
		if clear(n.Crashes); passed%(4*time.Second) > 2*time.Second {
			n.Crashes[component.ControllerManager] = badFlag
		}
	})
	wantError(t, err, "kube-controller-manager keeps exiting")
}

func TestOldPodsAreSteadyAtOnce(t *testing.T) {
	n := runningnode.New(t, "")
	kubelet, _ := n.Units.Show(t.Context(), component.Kubelet)
	n.Write("/proc/uptime", "4000.50 1.00\n")
	n.Write(fmt.Sprintf("/proc/%d/stat", kubelet.MainPID), "1 (kubelet) S"+strings.Repeat(" 0", 18)+" 40000 0")
	if took, err := await(n, nil); err != nil || took != 0 {
		t.Errorf("after %s: %v", took, err)
	}
}

func TestAMaskedUnitIsAFaultOnlyIfTheNodeNeedsIt(t *testing.T) {
	n := runningnode.New(t, units)
	n.Systemctl("stop", component.Proxy)
	n.Mask(component.Proxy, true)
	if _, err := await(n, nil); err != nil {
		t.Error(err)
	}
	n.Systemctl("stop", component.Scheduler)
	n.Mask(component.Scheduler, true)
	took, err := await(n, nil)
	if wantError(t, err, "kube-scheduler.service is masked", "systemctl unmask kube-scheduler.service"); took != 0 {
		t.Errorf("it took %s", took)
	}
}

// journalOf gives every unit this log.
type journalOf struct {
	machine.Units
	text string
}

func (j journalOf) Log(context.Context, string, int) (string, error) { return j.text, nil }

func TestAPodThatNeverStartsIsExplainedByTheKubelet(t *testing.T) {
	n := runningnode.New(t, "")
	n.Delete(component.ManifestDir + "/etcd.yaml")
	n.Units = journalOf{n.Units, `E0101 00:00:00.0 1 a.go:1] "Error syncing pod" err="open /etc/resolv.conf: no such file or directory" pod="kube-system/etcd-node1"
E0101 00:00:00.0 1 a.go:1] "Failed creating a mirror pod" pod="kube-system/etcd-node1"
E0101 00:00:00.0 1 a.go:1] "Unable to register node"`}
	err := Await(t.Context(), n.Machine, n.Record, limit, func(context.Context) error { return errors.New("refused") })
	wantError(t, err, `the pod of etcd has not started: "Error syncing pod"`, "journalctl -u kubelet\n", "name a nameserver")
}

func TestWithSoundServersTheWaitKeepsItsOwnError(t *testing.T) {
	n, own := runningnode.New(t, ""), errors.New("own")
	for _, failure := range []error{own, machine.Permanent(own)} {
		if err := Await(t.Context(), n.Machine, n.Record, limit, func(context.Context) error { return failure }); !errors.Is(err, own) {
			t.Error(err)
		}
	}
}

func TestAMissingNodeIsNotBlamedOnKubeProxy(t *testing.T) {
	for status, want := range map[int]string{404: "the kubelet has not registered", 401: "refuses the kubelet", 0: "does not answer"} {
		n := runningnode.New(t, units)
		n.Systemctl("stop", component.Proxy)
		if n.Cluster.ErrorStatuses["/api/v1/nodes/node1"] = status; status == 0 {
			// As on a worker.
			n.Record.Servers = slices.DeleteFunc(n.Record.Servers, func(s state.Server) bool { return s.Name == component.APIServer })
			n.Systemctl("stop", component.APIServer)
		}
		if fault := Diagnose(t.Context(), n.Machine, n.Record); fault == nil || !strings.Contains(fault.What, want) {
			t.Errorf("want %q, got %v", want, fault)
		}
	}
}
