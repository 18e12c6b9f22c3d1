package monitor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/runningnode"
)

// ward is a node whose monitor runs a round each second, and whose targets the test can hang.
type ward struct {
	*runningnode.Node
	monitor *watchdog
	hung    map[string]bool
	second  int
	// restarts holds each as NAME@SECOND, and each is called before every round.
	restarts []string
	each     func()
}

// stillClock leaves the time to the test, so that a restart takes none.
type stillClock struct{ machine.Clock }

func (stillClock) Sleep(ctx context.Context, _ time.Duration) error { return ctx.Err() }

func newWard(t *testing.T, kubeEnv string) *ward {
	w := &ward{Node: runningnode.New(t, kubeEnv), hung: map[string]bool{}, each: func() {}}
	w.Clock = stillClock{w.Clock}
	w.monitor = newWatchdog(w.Machine, Policy{Timeout: time.Minute, Grace: 10 * time.Second, MaxBackoff: 40 * time.Second, Failures: 3})
	w.monitor.targets = func() ([]target, error) {
		targets, err := nodeTargets(w.Machine)
		for i, each := range targets {
			if w.hung[each.name] {
				targets[i].probe = func(context.Context) error { return errors.New("no answer") }
			}
		}
		return targets, err
	}
	return w
}

func (w *ward) until(second int) {
	for ; w.second < second; w.second++ {
		w.each()
		w.Changes = nil
		w.Must(w.monitor.round(w.T.Context()))
		for _, change := range w.Changes {
			name := strings.TrimSuffix(change[strings.LastIndex(change, " ")+1:], ".service")
			w.restarts = append(w.restarts, fmt.Sprintf("%s@%d", name, w.second))
		}
		w.Pass(time.Second)
	}
}

func (w *ward) want(restarts string) {
	w.T.Helper()
	if !slices.Equal(w.restarts, strings.Fields(restarts)) {
		w.T.Errorf("restarted %v, want %s", w.restarts, restarts)
	}
	w.restarts = nil
}

const units = "KUBE_MODE: units"

func TestRestartsWaitForGraceAndFailuresThenBackOff(t *testing.T) {
	w := newWard(t, units)
	w.hung[component.Kubelet] = true
	w.until(140)
	// Each wait, of 10, 10, 20, 40 and 40 s, is followed by three failures.
	w.want("kubelet@12 kubelet@25 kubelet@47 kubelet@89 kubelet@131")
	clear(w.hung)
	w.until(200)
	w.hung[component.Kubelet] = true
	w.until(220)
	w.want("kubelet@202 kubelet@215")
}

func TestFailuresMustBeInARow(t *testing.T) {
	w := newWard(t, units)
	w.each = func() { w.hung[component.Kubelet] = w.second%3 != 0 }
	w.until(40)
	w.want("")
}

func TestOnlyTheCauseIsRestarted(t *testing.T) {
	w := newWard(t, "")
	w.hung = map[string]bool{"containerd": true, component.Kubelet: true, component.Proxy: true}
	w.until(20)
	w.want("containerd@12")
	w.hung = map[string]bool{component.Proxy: true}
	w.until(35)
	w.want("kube-proxy-node1@32")
}

func TestOfDockersTwoDaemonsTheOneThatHangsIsRestarted(t *testing.T) {
	for hung, want := range map[string]string{"docker": "docker@12", "": "cri-docker@12"} {
		w := newWard(t, units)
		w.Record.RuntimeEndpoint = "unix:///run/cri-dockerd.sock"
		w.Must(w.Record.Write(w.Machine))
		w.Installed["docker"] = fakenode.Prints("")
		for _, unit := range []string{"docker.service", "cri-docker.service"} {
			w.Write(component.UnitDir+"/"+unit, "")
			w.Systemctl("start", unit)
		}
		w.hung = map[string]bool{hung: true, "cri-dockerd": true, component.Kubelet: true}
		w.until(20)
		w.want(want)
	}
}

func TestWhatWasStoppedMaskedOrLockedIsLeftAlone(t *testing.T) {
	w := newWard(t, units)
	w.hung[component.Proxy] = true
	w.Systemctl("stop", component.Proxy)
	w.until(20)
	w.Systemctl("start", component.Proxy)
	w.Mask(component.Proxy, true)
	w.until(40)
	w.Mask(component.Proxy, false)
	held, err := w.TryLock(machine.NodeLock)
	w.Must(err)
	w.until(60)
	held.Close()
	w.until(65)
	w.want("kube-proxy@62")
}

func TestASlowStartIsSparedButNotForEver(t *testing.T) {
	for answered, want := range map[bool]string{false: "kubelet@42", true: "kubelet@12"} {
		w := newWard(t, units)
		kubelet, err := w.Units.Show(t.Context(), component.Kubelet)
		w.Must(err)
		w.each = func() {
			w.hung[component.Kubelet] = !answered || w.second > 0
			w.Write(fmt.Sprintf("/proc/%d/stat", kubelet.MainPID), fmt.Sprintf("1 (kubelet) R 0 0 0 0 0 0 0 0 0 0 %d 0", 50*w.second))
		}
		for len(w.restarts) == 0 && w.second < 60 {
			w.until(w.second + 1)
		}
		w.want(want)
	}
}
