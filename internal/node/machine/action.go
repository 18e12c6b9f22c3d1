package machine

import (
	"context"
	"io/fs"
	"os"
	"strings"
)

// Action is one step of a plan: a plain value that can describe and do itself.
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

// Writer is an action that says which files it writes.
type Writer interface{ Writes() []string }

// Writes implements Writer.
func (a WriteFile) Writes() []string { return []string{a.Path} }

// Describe is the String of a Writer: a line for each file.
func Describe(w Writer) string { return "write " + strings.Join(w.Writes(), "\nwrite ") }

// Note tells the user what is about to happen, or why.
type Note string

func (Note) String() string { return "" }

// Do implements Action.
func (a Note) Do(_ context.Context, m *Machine) error {
	m.Notef("%s", string(a))
	return nil
}

// Warning tells the user of something that does not stop the work.
type Warning string

func (Warning) String() string { return "" }

// Do implements Action.
func (a Warning) Do(_ context.Context, m *Machine) error {
	m.Notef("warning: %s", string(a))
	return nil
}
