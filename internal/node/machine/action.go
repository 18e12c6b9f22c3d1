package machine

import (
	"context"
	"io/fs"
	"os"
	"strings"
)

// Action is one step of a plan: a value that can describe and do itself.
type Action interface {
	// String says what the action changes, as "verb object", with no secret. It is "" for a wait
	// or a warning, which change nothing.
	String() string
	Do(context.Context, *Machine) error
}

// Apply does the actions in order, up to the first that fails.
func (m *Machine) Apply(ctx context.Context, actions ...Action) error {
	for _, action := range actions {
		if err := action.Do(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

// Step returns the action with this String and this Do. An action needs a type of its own only if it must be told from others.
func Step(text string, do func(context.Context, *Machine) error) Action { return &step{text, do} }

type step struct {
	text string
	do   func(context.Context, *Machine) error
}

func (a *step) String() string { return a.text }

func (a *step) Do(ctx context.Context, m *Machine) error { return a.do(ctx, m) }

// WriteFile gives a file this content and mode.
type WriteFile struct {
	Path, Data string
	Mode       fs.FileMode
}

func (a WriteFile) String() string { return "write " + a.Path }

// Do implements Action.
func (a WriteFile) Do(_ context.Context, m *Machine) error {
	_, err := m.WriteFile(a.Path, []byte(a.Data), a.Mode)
	return err
}

// RemoveFile removes a file, if it is there.
type RemoveFile struct{ Path string }

func (a RemoveFile) String() string { return "remove " + a.Path }

// Do implements Action.
func (a RemoveFile) Do(_ context.Context, m *Machine) error { return m.Remove(a.Path) }

// MakeDir makes a folder and its parents.
type MakeDir struct{ Path string }

func (a MakeDir) String() string { return "make the folder " + a.Path }

// Do implements Action.
func (a MakeDir) Do(_ context.Context, m *Machine) error { return os.MkdirAll(m.Path(a.Path), 0o755) }

// Systemctl runs one verb on some units.
type Systemctl struct {
	Verb         string
	Flags, Units []string
}

func (a Systemctl) String() string { return strings.Join(append([]string{a.Verb}, a.Units...), " ") }

// Do implements Action.
func (a Systemctl) Do(ctx context.Context, m *Machine) error {
	return m.Units.Do(ctx, append(append([]string{a.Verb}, a.Flags...), a.Units...)...)
}

// Kill ends a unit at once. An API server that is asked to stop first tries to write to etcd, which may have no quorum.
type Kill string

func (a Kill) String() string { return "kill " + string(a) }

// Do implements Action.
func (a Kill) Do(ctx context.Context, m *Machine) error {
	if err := m.Units.Do(ctx, "stop", "--no-block", string(a)); err != nil {
		return err
	}
	// It may have ended already, and the stop that follows waits for it.
	_ = m.Units.Do(ctx, "kill", "--signal=KILL", string(a))
	return nil
}

// Writer is an action that says which files it writes.
type Writer interface{ Writes() []string }

// Writes implements Writer.
func (a WriteFile) Writes() []string { return []string{a.Path} }

// Writing is Step for a Writer of these files.
func Writing(do func(context.Context, *Machine) error, files ...string) Action {
	return writing{Step("write "+strings.Join(files, "\nwrite "), do), files}
}

type writing struct {
	Action
	files []string
}

func (a writing) Writes() []string { return a.files }

// Note tells the user what is about to happen, or why.
func Note(text string) Action {
	return Step("", func(_ context.Context, m *Machine) error {
		m.Notef("%s", text)
		return nil
	})
}

// Warning tells the user of something that does not stop the work.
func Warning(text string) Action { return Note("warning: " + text) }
