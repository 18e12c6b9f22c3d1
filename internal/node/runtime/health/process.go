package health

import (
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
	"hyperpack/internal/node/machine"
)

const (
	commandLines = "/proc/[0-9]*/cmdline"
	parentField  = 4
)

// Process is a component that runs, as a unit or in a pod.
type Process struct {
	PID   int
	Flags flaglist.List
}

// Processes returns those of one component, whoever started them.
func Processes(m *machine.Machine, name string) (processes []Process) {
	for _, file := range m.Glob(commandLines) {
		words := strings.Split(strings.TrimSuffix(m.Text(file), "\x00"), "\x00")
		program := path.Base(words[0])
		if program == "hyperkube" && len(words) > 1 {
			words = words[1:]
			program = words[0]
			// Only here is a short name ours: any program may be called proxy.
			if c, err := component.Find(program); err == nil {
				program = c.Name
			}
		}
		if program == name {
			flags, _ := flaglist.Parse(words[1:])
			processes = append(processes, Process{pidOf(file), flags})
		}
	}
	// Until it has executed its own program, a child has its parent's command line.
	return slices.DeleteFunc(slices.Clone(processes), func(child Process) bool {
		parent := statField(m, child.PID, parentField)
		gone := !m.Exists("/proc/" + strconv.Itoa(child.PID))
		return gone || slices.ContainsFunc(processes, func(p Process) bool { return int64(p.PID) == parent })
	})
}

// Commands tells of the programs that a component runs: a figure that grows whenever one ends, and whether one runs now.
func Commands(m *machine.Machine, name string) (ended int64, running bool) {
	const childrensFaults = 11
	for _, p := range Processes(m, name) {
		// A zombie has no command line.
		running = running || slices.ContainsFunc(m.Glob(commandLines), func(file string) bool {
			return statField(m, pidOf(file), parentField) == int64(p.PID) && m.Text(file) != ""
		})
		ended += statField(m, p.PID, childrensFaults)
	}
	return ended, running
}

func pidOf(file string) int {
	pid, _ := strconv.Atoi(path.Base(path.Dir(file)))
	return pid
}

// tick is the unit of the times in /proc, on every architecture that we build for.
const tick = 10 * time.Millisecond

// statTime reads one of the times in a process's stat file, by its number in proc(5).
func statTime(m *machine.Machine, pid, number int) time.Duration {
	return time.Duration(statField(m, pid, number)) * tick
}

func statField(m *machine.Machine, pid, number int) int64 {
	// The second field is the program's name, which may hold spaces and brackets.
	text := m.Text("/proc/" + strconv.Itoa(pid) + "/stat")
	fields := strings.Fields(text[strings.LastIndexByte(text, ')')+1:])
	if number-3 >= len(fields) {
		return 0
	}
	value, _ := strconv.ParseInt(fields[number-3], 10, 64)
	return value
}

// age returns how long a process has run, or 0 if that is not known.
func age(m *machine.Machine, pid int) time.Duration {
	const startTime = 22
	seconds, _, _ := strings.Cut(m.Text("/proc/uptime"), " ")
	uptime, err := time.ParseDuration(seconds + "s")
	if started := statTime(m, pid, startTime); err == nil && started > 0 {
		return max(uptime-started, 0)
	}
	return 0
}

// Effort is what some processes have used since they started.
type Effort struct {
	at        time.Time
	processor time.Duration
	diskBytes int64
}

// Measure adds up the effort of these processes.
func Measure(m *machine.Machine, pids ...int) Effort {
	const userTime, systemTime = 14, 15
	effort := Effort{at: m.Clock.Now()}
	for _, pid := range pids {
		effort.processor += statTime(m, pid, userTime) + statTime(m, pid, systemTime)
		for line := range strings.Lines(m.Text("/proc/" + strconv.Itoa(pid) + "/io")) {
			if key, value, _ := strings.Cut(strings.TrimSpace(line), ": "); key == "read_bytes" || key == "write_bytes" {
				bytes, _ := strconv.ParseInt(value, 10, 64)
				effort.diskBytes += bytes
			}
		}
	}
	return effort
}

// BusySince reports whether the processes have worked, and not merely woken up to try again.
func (e Effort) BusySince(before Effort) bool {
	const processorShare, bytesASecond = 0.08, 64 << 10
	seconds := e.at.Sub(before.at).Seconds()
	return seconds > 0 && ((e.processor-before.processor).Seconds() >= processorShare*seconds ||
		float64(e.diskBytes-before.diskBytes) >= bytesASecond*seconds)
}
