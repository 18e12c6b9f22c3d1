// Package progress is how long work tells the command layer what it is doing, without printing.
package progress

// Reporter receives news of the work. It is safe for concurrent use.
type Reporter interface {
	// Start announces a step of total units, or of unknown length if total is 0.
	Start(name string, total int64) Step
	// Notef tells the user something that is worth a line of its own.
	Notef(format string, args ...any)
}

// Step is a piece of work under way.
type Step interface {
	Advance(units int64)
	// End closes the step, which failed unless err is nil.
	End(err error)
}

// Silent is a Reporter that reports nothing.
type Silent struct{}

// Start implements Reporter.
func (Silent) Start(string, int64) Step { return Silent{} }

// Notef implements Reporter.
func (Silent) Notef(string, ...any) {}

// Advance implements Step.
func (Silent) Advance(int64) {}

// End implements Step.
func (Silent) End(error) {}
