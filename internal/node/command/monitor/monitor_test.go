package monitor

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/runningnode"
)

// bubbleClock is the time of package synctest, which several goroutines can sleep on.
type bubbleClock struct{}

func (bubbleClock) Now() time.Time { return time.Now() }

func (bubbleClock) Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}

func TestALoopThatFailsIsShownAndRestartedWithBackOff(t *testing.T) {
	n := runningnode.New(t, "")
	synctest.Test(t, func(t *testing.T) {
		n.Clock = bubbleClock{}
		begin, starts := time.Now(), make(chan int, 10)
		forever := func(ctx context.Context, _ *machine.Machine) error {
			<-ctx.Done()
			return nil
		}
		ctx, stop := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() {
			ended <- supervise(ctx, n.Machine, []loop{
				{Name: "flaky", Run: func(ctx context.Context, m *machine.Machine) error {
					starts <- int(time.Since(begin).Seconds())
					if time.Sleep(time.Second); len(starts) == 1 {
						panic("boom")
					} else if len(starts) < 4 {
						return errors.New("no answer")
					}
					return forever(ctx, m)
				}},
				{Name: "workers'", RunIf: func(p desired.Profile) bool { return p.Worker }, Run: forever},
			})
		}()
		after := func(d time.Duration) []state.Loop {
			time.Sleep(d)
			loops, err := state.MonitorFile.Read(n.Machine)
			n.Must(err)
			return loops
		}
		if loops := after(15 * time.Second); len(loops) != 1 || loops[0].Problem != "it crashed: boom" {
			t.Errorf("%+v", loops)
		}
		n.Must(state.UpdateNode(n.Machine, func(node *state.Node) { node.ControlPlane = false }))
		if loops := after(5 * time.Minute); len(loops) != 2 || loops[0].Problem != "" || loops[0].Restarts != 3 {
			t.Errorf("%+v", loops)
		}
		if stop(); <-ended != nil {
			t.Error("being told to stop is no failure")
		}
		if got := []int{<-starts, <-starts, <-starts, <-starts}; !slices.Equal(got, []int{0, 20, 50, 100}) {
			t.Errorf("started at %v s", got)
		}
	})
	if err := supervise(t.Context(), fakenode.New(t).Machine, nil); !errors.Is(err, state.ErrNotConfigured) {
		t.Error(err)
	}
}

func TestAPassIsDueOnAChangeAndOnTheSlowTimerOnly(t *testing.T) {
	n := runningnode.New(t, "")
	n.Write("/etc/ours", "a")
	n.Write("/proc/sys/net/ipv4/ip_forward", "1")
	result := state.Reconciler{Inventory: state.Inventory{Files: []string{"/etc/ours"}, Sysctls: map[string]string{"net.ipv4.ip_forward": "1"}}}
	n.Must(state.ReconcilerFile.Write(n.Machine, result))
	r := &reconciler{m: n.Machine}
	passes := func(ticks int) int {
		n.Changes = nil
		for range ticks {
			n.Must(r.passIfDue(t.Context()))
			n.Pass(tick)
		}
		return len(n.Changes)
	}
	passes(2)
	for name, event := range map[string]func(){
		"a file":     func() { n.Delete("/etc/ours") },
		"a sysctl":   func() { n.Write("/proc/sys/net/ipv4/ip_forward", "0") },
		"an address": func() { n.SetIdentity("node1", "192.0.2.77") },
		"an object":  func() { r.events.set("daemonsets", "gone") },
		"an install": func() { n.Write(state.InterruptedMark, "") },
	} {
		if event(); passes(1) != 1 || passes(5) != 0 {
			t.Errorf("%s does not lead to exactly one pass", name)
		}
	}
	if got := passes(int(time.Hour / tick)); got != 6 {
		t.Errorf("%d passes in an idle hour", got)
	}
	result.Repairs = map[string]state.Repair{"write /etc/ours": {Last: n.Clock.Now(), Times: 1}}
	n.Must(state.ReconcilerFile.Write(n.Machine, result))
	n.Write("/etc/ours", "b")
	if passes(1); r.pause() != time.Second {
		t.Errorf("after a repair it looks every %s", r.pause())
	}
	if passes(6); r.pause() != tick {
		t.Errorf("a minute later it looks every %s", r.pause())
	}
	n.Mask(installtree.ReconcileUnit, true)
	got := passes(int(time.Hour / tick))
	if result, _ = state.ReconcilerFile.Read(n.Machine); got != 0 || result.Resting == "" {
		t.Errorf("%d passes of a masked unit: %+v", got, result)
	}
}
