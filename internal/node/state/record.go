package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"hyperpack/internal/node/machine"
)

// Record is a JSON file that holds a format number and one value.
type Record[Data any] struct {
	Path   string
	Format int
	// Private says that only root may read the file.
	Private bool
	// Derived says that set-up works the value out again, so an empty file counts as none.
	Derived bool
}

type envelope[Data any] struct {
	Format int  `json:"format"`
	Data   Data `json:"data"`
}

// Exists reports whether the machine has the record.
func (r Record[Data]) Exists(m *machine.Machine) bool { return m.Exists(r.Path) }

// Read returns the value, or the zero value if there is no such file.
func (r Record[Data]) Read(m *machine.Machine) (none Data, _ error) {
	data, err := m.ReadFile(r.Path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0 && r.Derived {
		return none, nil
	} else if err != nil {
		return none, err
	}
	var stored envelope[Data]
	if err := json.Unmarshal(data, &stored); err != nil {
		return none, fmt.Errorf("%s is damaged: %w; remove it, and it is made afresh", r.Path, err)
	}
	if stored.Format != r.Format {
		return none, fmt.Errorf("%s has format %d and this program reads format %d; "+
			"use the release that wrote it", r.Path, stored.Format, r.Format)
	}
	return stored.Data, nil
}

// Write replaces the value. To change a part of it, use Update.
func (r Record[Data]) Write(m *machine.Machine, value Data) error {
	return r.locked(m, func() error { return r.write(m, value) })
}

// Update changes the value, while no other process or goroutine can write it. It makes no record where
// there is none: a reset may just have removed it.
func (r Record[Data]) Update(m *machine.Machine, change func(Data) Data) error {
	return r.locked(m, func() error {
		if !r.Exists(m) {
			return nil
		}
		return r.update(m, change)
	})
}

// Upsert is Update, but starts from the zero value where there is no record.
func (r Record[Data]) Upsert(m *machine.Machine, change func(Data) Data) error {
	return r.locked(m, func() error { return r.update(m, change) })
}

// Remove removes the record, if there is one.
func (r Record[Data]) Remove(m *machine.Machine) error {
	return r.locked(m, func() error { return m.Remove(r.Path) })
}

// Set returns the action that writes the value.
func (r Record[Data]) Set(value Data) machine.Action {
	return machine.Writing(func(_ context.Context, m *machine.Machine) error { return r.Write(m, value) }, r.Path)
}

func (r Record[Data]) update(m *machine.Machine, change func(Data) Data) error {
	value, err := r.Read(m)
	if err != nil {
		return err
	}
	return r.write(m, change(value))
}

func (r Record[Data]) write(m *machine.Machine, value Data) error {
	encoded, err := json.MarshalIndent(envelope[Data]{r.Format, value}, "", "  ")
	if err != nil {
		return err
	}
	mode := fs.FileMode(0o644)
	if r.Private {
		mode = 0o600
	}
	_, err = m.WriteFile(r.Path, append(encoded, '\n'), mode)
	return err
}

func (r Record[Data]) locked(m *machine.Machine, do func() error) error {
	// A mounted image has one writer, which holds machine.RootLock, and must be left with no file in /run.
	if m.HasSystemd() {
		held, err := m.Hold(machine.Lock(RunDir + "/" + path.Base(r.Path) + ".lock"))
		if err != nil {
			return err
		}
		defer held.Close()
	}
	return do()
}
