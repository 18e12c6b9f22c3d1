package monitor

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"testing"
	"time"

	"hyperpack/internal/node/host"
)

// patient is a server whose health the test decides.
type patient struct {
	sick, stopped bool
	// restarts holds the second of each.
	restarts []int
}

// ward runs a monitor of a runtime and a kubelet on a clock of its own.
type ward struct {
	runtime, kubelet patient
	locked           bool
	second           int
	monitor          *Monitor
}

func newWard(t *testing.T) *ward {
	w := &ward{}
	policy := Policy{Timeout: time.Minute, Grace: 10 * time.Second, MaxBackoff: 40 * time.Second, Failures: 3}
	w.monitor = New(policy, func() time.Time { return time.Unix(int64(w.second), 0) }, t.Logf)
	w.monitor.targets = func() ([]target, error) {
		return []target{w.target("runtime", "", &w.runtime), w.target("kubelet", "runtime", &w.kubelet)}, nil
	}
	w.monitor.lock = func() (io.Closer, error) {
		if w.locked {
			return nil, host.ErrLocked
		}
		return io.NopCloser(nil), nil
	}
	return w
}

func (w *ward) target(name, needs string, p *patient) target {
	return target{
		name: name, needs: needs,
		instance: func(context.Context) (string, error) {
			if p.stopped {
				return "", nil
			}
			return strconv.Itoa(len(p.restarts)), nil
		},
		probe: func(context.Context) error {
			if p.sick {
				return errors.New("no answer")
			}
			return nil
		},
		restart: func(context.Context) error {
			p.restarts = append(p.restarts, w.second)
			return nil
		},
	}
}

// until runs a round each second.
func (w *ward) until(t *testing.T, second int) {
	for ; w.second < second; w.second++ {
		if err := w.monitor.round(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
}

func want(t *testing.T, p patient, restarts ...int) {
	t.Helper()
	if !slices.Equal(p.restarts, restarts) {
		t.Errorf("restarted at %v, want %v", p.restarts, restarts)
	}
}

func TestRestartsWaitForGraceAndFailuresThenBackOff(t *testing.T) {
	w := newWard(t)
	w.kubelet.sick = true
	w.until(t, 140)
	// Each wait, of 10, 10, 20, 40 and 40 s, is followed by three failures.
	want(t, w.kubelet, 12, 25, 47, 89, 131)
	want(t, w.runtime)

	w.kubelet.sick = false
	w.until(t, 200)
	w.kubelet.sick = true
	w.until(t, 220)
	want(t, w.kubelet, 12, 25, 47, 89, 131, 202, 215)
}

func TestFailuresMustBeInARow(t *testing.T) {
	w := newWard(t)
	for second := range 60 {
		w.kubelet.sick = second%3 != 0
		w.until(t, second+1)
	}
	want(t, w.kubelet)
}

func TestOnlyTheCauseIsRestarted(t *testing.T) {
	w := newWard(t)
	w.until(t, 20)
	w.runtime.sick, w.kubelet.sick = true, true
	w.until(t, 30)
	want(t, w.runtime, 22)
	want(t, w.kubelet)
}

func TestWhatWasStoppedOnPurposeIsLeftAlone(t *testing.T) {
	w := newWard(t)
	w.kubelet = patient{sick: true, stopped: true}
	w.until(t, 50)
	w.kubelet.stopped, w.locked = false, true
	w.until(t, 100)
	w.locked = false
	w.until(t, 105)
	want(t, w.kubelet, 102)
}
