package runtimeconfig

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

const (
	// StartLimit is how long a restarted runtime may be silent and idle.
	StartLimit = 30 * time.Second
)

// reconfigure changes a runtime's files, restarts it once, and confirms the result.
type reconfigure struct {
	runtime cri.Runtime
	proxy   []machine.Action
	// The rest is for containerd.
	invocation invocation
	spec       Spec
	edits      []edit
	// reread asks for the restart although no file changes.
	reread bool
}

func (r reconfigure) String() string {
	var steps []string
	for _, each := range r.edits {
		steps = append(steps, "edit "+each.Target)
	}
	for _, each := range r.proxy {
		steps = append(steps, each.String())
	}
	return strings.Join(append(steps, "restart "+r.runtime.Unit()), ", ")
}

func (r reconfigure) digest() string {
	hash := sha256.New()
	for _, each := range r.edits {
		fmt.Fprintf(hash, "%q %q", each.Target, each.New)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

func (r reconfigure) Do(ctx context.Context, m *machine.Machine) error {
	// A restart would break another loader's import.
	held, err := m.WaitForLock(ctx, machine.ImagesLock)
	if err != nil {
		return err
	}
	defer held.Close()
	if err := state.RuntimeChangeFile.Write(m, state.RuntimeChange{RestartOwed: true}); err != nil {
		return err
	}
	if err := r.write(m); err != nil {
		return err
	}
	if len(r.edits) > 0 {
		settings, _, err := r.invocation.dump(ctx, m)
		if unmet := r.spec.unmet(settings); err == nil && unmet != "" {
			err = errors.New("it reports that it still " + unmet)
		}
		if err != nil {
			return r.takeBack(ctx, m, err)
		}
	}
	if err := m.Apply(ctx, append(r.proxy, machine.Systemctl{Verb: "daemon-reload"})...); err != nil {
		return err
	}
	if err := Restart(ctx, m, r.runtime); err != nil {
		return err
	}
	if err := m.Remove(state.RuntimeChangeFile.Path); err != nil {
		return err
	}
	return r.confirm(ctx, m)
}

func (r reconfigure) write(m *machine.Machine) error {
	for _, each := range r.edits {
		if original := originalOf(each.Target); !m.Exists(original) {
			if _, err := m.WriteFile(original, []byte(each.Text), each.Mode); err != nil {
				return err
			}
		}
		if _, err := m.WriteFile(each.Target, []byte(each.New), each.Mode); err != nil {
			return err
		}
	}
	return nil
}

// Restart returns once the old daemon has exited. systemctl's own wait would end at a fixed time.
func Restart(ctx context.Context, m *machine.Machine, runtime cri.Runtime) error {
	old, err := m.Units.Show(ctx, runtime.Unit())
	if err != nil {
		return err
	}
	if err := m.Units.Do(ctx, "restart", "--no-block", old.Name); err != nil {
		return err
	}
	const stopLimit = 2 * time.Minute
	return m.Poll(ctx, stopLimit, func(ctx context.Context) error {
		unit, err := m.Units.Show(ctx, old.Name)
		if err == nil && (unit.Invocation == old.Invocation || unit.Invocation == "") {
			return fmt.Errorf("%s has not restarted; see `systemctl status %[1]s`", old.Name)
		}
		return err
	})
}

// confirm asks the daemon itself.
func (r reconfigure) confirm(ctx context.Context, m *machine.Machine) error {
	if err := r.runtime.Await(ctx, m, StartLimit, r.runtime.Ping(m)); machine.IsPermanent(err) && len(r.edits) > 0 {
		return errors.Join(r.takeBack(ctx, m, err), Restart(ctx, m, r.runtime))
	} else if err != nil {
		return fmt.Errorf("%s has not come back from its restart: %w", r.runtime.Name, err)
	}
	if r.runtime.Name != cri.Containerd {
		return nil
	}
	seen, err := Observe(ctx, m, r.runtime)
	if unmet := r.spec.unmet(seen.Settings); err == nil && unmet != "" {
		return fmt.Errorf("after a restart on %s, containerd still %s; see what `systemctl cat %s` starts",
			seen.containerd.config, unmet, r.runtime.Unit())
	}
	return err
}

// takeBack restores the files, and remembers not to try the same edit again.
func (r reconfigure) takeBack(ctx context.Context, m *machine.Machine, cause error) error {
	var names []string
	for _, each := range r.edits {
		var undo machine.Action = machine.WriteFile{Path: each.Target, Data: each.Text, Mode: each.Mode}
		if each.Missing {
			undo = machine.RemoveFile{Path: each.Target}
		}
		if err := undo.Do(ctx, m); err != nil {
			return errors.Join(cause, err)
		}
		names = append(names, each.Target)
	}
	if ctx.Err() != nil {
		return cause
	}
	why := fmt.Errorf("containerd did not take the edit to %s, which is undone; make the change yourself: %w",
		strings.Join(names, " and "), cause)
	return errors.Join(why, state.RuntimeChangeFile.Write(m, state.RuntimeChange{Rejected: r.digest(), Why: why.Error()}))
}
