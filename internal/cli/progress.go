package cli

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"hyperpack/internal/lib/progress"
)

// withProgress runs work with bars if stderr is a terminal, and with plain lines if not.
func withProgress[Result any](cmd *cobra.Command, work func(progress.Reporter) (Result, error)) (Result, error) {
	stderr, isFile := cmd.ErrOrStderr().(*os.File)
	if !isFile || !term.IsTerminal(int(stderr.Fd())) || os.Getenv("TERM") == "dumb" {
		return work(&lines{w: cmd.ErrOrStderr()})
	}
	container := mpb.New(mpb.WithOutput(stderr), mpb.WithWidth(30))
	defer container.Wait()
	return work(&bars{lines{w: container}, container})
}

// notef prints a note for a command that shows no progress.
func notef(cmd *cobra.Command) func(string, ...any) { return (&lines{w: cmd.ErrOrStderr()}).Notef }

// lines reports for a log: a line as a step starts and ends, and one now and then between.
type lines struct {
	mu sync.Mutex
	w  io.Writer
}

const lineInterval = 20 * time.Second

func (l *lines) Notef(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fmt.Fprintf(l.w, format+"\n", args...)
}

func (l *lines) Start(name string, total int64) progress.Step {
	l.Notef("%s ...", name)
	step := &lineStep{lines: l, name: name, started: time.Now(), ended: make(chan struct{})}
	go func() {
		for ticks := time.Tick(lineInterval); ; {
			select {
			case <-step.ended:
				return
			case <-ticks:
				if total > 0 {
					l.Notef("%s: %d%% after %s", name, min(99, 100*step.done.Load()/total), step.elapsed())
				} else {
					l.Notef("%s: still at work after %s", name, step.elapsed())
				}
			}
		}
	}()
	return step
}

type lineStep struct {
	*lines
	name    string
	started time.Time
	done    atomic.Int64
	ended   chan struct{}
}

func (s *lineStep) elapsed() time.Duration {
	return time.Since(s.started).Round(100 * time.Millisecond)
}

func (s *lineStep) Advance(units int64) { s.done.Add(units) }

func (s *lineStep) End(err error) {
	if s.ended != nil {
		close(s.ended)
	}
	if err == nil {
		s.Notef("%s: done in %s", s.name, s.elapsed())
	}
}

// bars shows each step under way as a bar, and leaves a line when it ends.
type bars struct {
	lines
	container *mpb.Progress
}

func (b *bars) Start(name string, total int64) progress.Step {
	var style mpb.BarFillerBuilder = mpb.BarStyle()
	if total == 0 {
		style = mpb.SpinnerStyle().PositionLeft()
	}
	// A bar made with a total would end by itself on reaching it, while a link may still be running.
	bar := b.container.New(0, style, mpb.PrependDecorators(decor.Name(name)), mpb.AppendDecorators(decor.Elapsed(decor.ET_STYLE_GO)))
	bar.SetTotal(total, false)
	return barStep{&lineStep{lines: &b.lines, name: name, started: time.Now()}, bar}
}

type barStep struct {
	*lineStep
	bar *mpb.Bar
}

func (s barStep) Advance(units int64) { s.bar.IncrInt64(units) }

func (s barStep) End(err error) {
	s.bar.Abort(true)
	s.lineStep.End(err)
}
