package volumecopy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

const (
	pauseLock machine.Lock = state.RunDir + "/pause.lock"
	pauseUnit              = "hyperkube-pause.service"
	// beatFile is made again each second while a copy goes on. The guard removes it, and resumes the pods if it stays away.
	beatFile  = state.RunDir + "/pause.beat"
	guardFile = state.RunDir + "/pause.sh"
	// guardScript runs as a unit of its own, so that it outlives a copy that is killed, stopped or stuck.
	// It takes beatFile, the word that thaws, and the freezers' files.
	guardScript = `beat=$1 word=$2; shift 2
trap 'for file; do [ ! -e "$file" ] || echo "$word" >"$file"; done' EXIT
trap exit TERM
while [ -e "$beat" ]; do rm -f "$beat"; sleep 10; done
`
	// stallLimit is how many seconds pods stay paused while the receiver takes nothing.
	stallLimit = 60
)

// freezer is how one version of cgroups stops all of a group's processes.
type freezer struct {
	root, file, freeze, thaw string
	// stateFile has the text frozen once they have stopped.
	stateFile, frozen string
}

func freezerOf(m *machine.Machine) freezer {
	if m.Exists("/sys/fs/cgroup/cgroup.controllers") {
		return freezer{"/sys/fs/cgroup", "cgroup.freeze", "1", "0", "cgroup.events", "frozen 1"}
	}
	return freezer{"/sys/fs/cgroup/freezer", "freezer.state", "FROZEN", "THAWED", "freezer.state", "FROZEN"}
}

// find returns the cgroup of a pod. Either driver has the pod's UID in its name.
func (f freezer) find(m *machine.Machine, uid string) (found string) {
	_ = fs.WalkDir(os.DirFS(m.Path(f.root)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && strings.HasSuffix(strings.ReplaceAll(strings.TrimSuffix(name, ".slice"), "_", "-"), "pod"+uid) {
			found = f.root + "/" + name
			return fs.SkipAll
		}
		return nil
	})
	return found
}

// paused is the writer of a copy for which pods are paused.
type paused struct {
	m  *machine.Machine
	to io.Writer
	freezer
	groups  []string
	lock    *os.File
	stop    context.CancelFunc
	resumed atomic.Bool
	// writing says that a write is under way, and waited for how many seconds.
	writing atomic.Bool
	waited  atomic.Int64
}

func (p *paused) Write(data []byte) (int, error) {
	p.waited.Store(0)
	p.writing.Store(true)
	defer p.writing.Store(false)
	return p.to.Write(data)
}

// pause freezes the pods' processes, so that their files are as after a power cut.
func pause(ctx context.Context, m *machine.Machine, pods []string, to io.Writer) (*paused, error) {
	p := &paused{m: m, to: to, freezer: freezerOf(m)}
	for _, uid := range pods {
		// A pod that has just ended has none, and writes nothing.
		if group := p.find(m, uid); group != "" {
			p.groups = append(p.groups, group)
		}
	}
	if len(p.groups) == 0 {
		return nil, fmt.Errorf("they have no cgroup in %s", p.root)
	}
	var err error
	if p.lock, err = m.WaitForLock(ctx, pauseLock); err != nil {
		return nil, err
	}
	var beating context.Context
	beating, p.stop = context.WithCancel(ctx)
	if err = p.startGuard(ctx); err == nil {
		go p.keepBeating(beating)
		err = m.Poll(ctx, 30*time.Second, p.freezeAll)
	}
	if err != nil {
		p.resume(ctx)
		return nil, err
	}
	return p, nil
}

func (p *paused) startGuard(ctx context.Context) error {
	// The guard of a copy that was killed may still be there, and would resume these pods too early.
	_ = p.m.Units.Do(ctx, "stop", pauseUnit)
	if _, err := p.m.WriteFile(guardFile, []byte(guardScript), 0o600); err != nil {
		return err
	}
	if err := p.beat(); err != nil {
		return err
	}
	command := []string{
		"systemd-run", "--quiet", "--collect", "--unit=" + pauseUnit, "--service-type=exec", "--property=Restart=on-abort",
		"--description=Resume the pods that a backup has paused", "--", "/bin/sh", p.m.Path(guardFile), p.m.Path(beatFile), p.thaw,
	}
	for _, group := range p.groups {
		command = append(command, p.m.Path(group+"/"+p.file))
	}
	_, err := p.m.Run(ctx, command...)
	return err
}

func (p *paused) beat() error { return os.WriteFile(p.m.Path(beatFile), nil, 0o600) }

func (p *paused) keepBeating(ctx context.Context) {
	for ticks := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if p.writing.Load() && p.waited.Add(1) > stallLimit || p.beat() != nil {
			// The write may never return, and the next backup needs the lock.
			p.resume(ctx)
			return
		}
	}
}

func (p *paused) freezeAll(context.Context) (err error) {
	for _, group := range p.groups {
		if setErr := p.set(group, p.freeze); setErr != nil {
			return machine.Permanent(setErr)
		} else if p.m.Exists(group) && !strings.Contains(p.m.Text(group+"/"+p.stateFile), p.frozen) {
			err = errors.New("a process in " + group + " does not stop")
		}
	}
	return err
}

func (p *paused) set(group, word string) error {
	if err := os.WriteFile(p.m.Path(group+"/"+p.file), []byte(word+"\n"), 0o644); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (p *paused) resume(ctx context.Context) {
	if p.resumed.Swap(true) {
		return
	}
	p.stop()
	for _, group := range p.groups {
		if err := p.set(group, p.thaw); err != nil {
			p.m.Notef("warning: resuming a pod: %v", err)
		}
	}
	// A guard that is not stopped ends by itself.
	_ = p.m.Units.Do(context.WithoutCancel(ctx), "stop", pauseUnit)
	p.lock.Close()
}
