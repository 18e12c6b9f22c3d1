package machine_test

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/testkit/fakenode"
)

func TestWriteFileTightensAFileThatAlreadyHasTheContent(t *testing.T) {
	m, path := fakenode.New(t).Machine, "/secret"
	for i, mode := range []os.FileMode{0o644, 0o600} {
		changed, err := m.WriteFile(path, []byte("x"), mode)
		if info, _ := os.Stat(m.Path(path)); err != nil || changed != (i == 0) || info.Mode() != mode {
			t.Errorf("mode %o: changed %t, %v", mode, changed, err)
		}
	}
}

func TestALockHasOneHolder(t *testing.T) {
	m := fakenode.New(t).Machine
	held, err := m.TryLock(machine.NodeLock)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := m.TryLock(machine.NodeLock); !errors.Is(err, machine.ErrLocked) {
		t.Errorf("a second holder: %v", err)
	}
	m.Notef = func(string, ...any) { held.Close() }
	next, err := m.WaitForLock(t.Context(), machine.NodeLock)
	if err != nil {
		t.Fatal(err)
	}
	next.Close()
}

func TestPollReportsTheLastRealFailure(t *testing.T) {
	tries := 0
	err := fakenode.New(t).Poll(t.Context(), time.Second, func(context.Context) error {
		if tries++; tries == 1 {
			return errors.New("the cause")
		}
		return context.DeadlineExceeded
	})
	if err == nil || err.Error() != "the cause" {
		t.Error(err)
	}
}

func TestADeadlineFollowsProgress(t *testing.T) {
	const limit = time.Minute
	for name, each := range map[string]struct {
		// The work advances for so long, and would be done after so long.
		advances, takes, wantWaited time.Duration
		wantDone                    bool
	}{
		"slow":          {5 * limit, 5 * limit, 5 * limit, true},
		"hung":          {0, time.Hour, limit, false},
		"hung half-way": {2 * limit, time.Hour, 3 * limit, false},
		"busy for ever": {time.Hour, time.Hour, 8 * limit, false},
	} {
		m := fakenode.New(t).Machine
		start := m.Clock.Now()
		waited := func() time.Duration { return m.Clock.Now().Sub(start) }
		err := m.PollWhile(t.Context(), limit, func(context.Context) bool { return waited() < each.advances }, func(context.Context) error {
			if waited() < each.takes {
				return errors.New("not yet")
			}
			return nil
		})
		if (err == nil) != each.wantDone || (waited()-each.wantWaited).Abs() > 10*time.Second {
			t.Errorf("%s: after %s: %v", name, waited(), err)
		}
	}
}
