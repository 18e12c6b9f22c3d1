// Package monitor is hyperkube-monitor.service: the loops that keep a node working after set-up.
package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

const (
	// tick is how often the monitor looks at the node's record and files.
	tick = 10 * time.Second
	// A loop that fails is started again after a pause that doubles from tick up to longestPause.
	longestPause = 5 * time.Minute
	// recovered is how long a loop must run for its last failure to be forgotten.
	recovered = time.Minute
)

// supervised is a loop and how it stands.
type supervised struct {
	loop
	state state.Loop
	// stop and ended are nil while the loop does not run.
	stop  context.CancelFunc
	ended chan error
	pause time.Duration
}

// supervise runs the loops that the node needs, until the context ends. Set-up may change which those are.
func supervise(ctx context.Context, m *machine.Machine, loops []loop) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stopAll := context.WithCancel(ctx)
	defer stopAll()
	all := make([]supervised, len(loops))
	for i, l := range loops {
		all[i] = supervised{loop: l, state: state.Loop{Name: l.Name}}
	}
	var published []state.Loop
	for {
		node, err := state.Read(m)
		if err != nil {
			return err
		}
		var states []state.Loop
		for i := range all {
			if s := &all[i]; s.RunIf == nil || s.RunIf(desired.ProfileOf(node)) {
				s.keepRunning(ctx, m, &running)
				states = append(states, s.state)
			} else if s.stop != nil {
				s.stop()
				*s = supervised{loop: s.loop, state: state.Loop{Name: s.Name}}
			}
		}
		if !slices.Equal(states, published) || !state.MonitorFile.Exists(m) {
			// A full /run is no reason to stop the loops.
			if published = states; state.MonitorFile.Write(m, states) != nil {
				published = nil
			}
		}
		if m.Clock.Sleep(ctx, tick) != nil {
			return nil // Being told to stop is how a monitor ends well.
		}
	}
}

func (s *supervised) keepRunning(ctx context.Context, m *machine.Machine, running *sync.WaitGroup) {
	now := m.Clock.Now()
	select {
	case err := <-s.ended:
		s.stop()
		s.stop, s.ended, s.pause = nil, nil, min(max(2*s.pause, tick), longestPause)
		s.state.Since, s.state.Problem = now, cmp.Or(err, errors.New("it ended by itself")).Error()
		s.state.Restarts++
		m.Notef("%s: %s; starting it again in %s", s.Name, s.state.Problem, s.pause)
	default:
	}
	switch since := now.Sub(s.state.Since); {
	case s.stop == nil && since >= s.pause:
		ended := make(chan error, 1)
		ctx, s.stop = context.WithCancel(ctx)
		s.ended, s.state.Since = ended, now
		run := s.Run
		running.Go(func() { ended <- surviving(m, func() error { return run(ctx, m) }) })
	case s.stop != nil && since >= recovered:
		s.pause, s.state.Problem = 0, ""
	}
}

// surviving keeps one loop's panic from ending the others.
func surviving(m *machine.Machine, run func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			m.Notef("%v\n%s", cause, debug.Stack())
			err = fmt.Errorf("it crashed: %v", cause)
		}
	}()
	return run()
}
