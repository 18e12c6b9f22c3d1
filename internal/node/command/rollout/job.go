package rollout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"hyperpack/internal/node/machine"
)

// job is a command that runs as a transient unit, so that it outlives whatever started it. The unit stays
// when the command has ended, which keeps its result for whoever comes to ask.
type job struct {
	m    *machine.Machine
	host host
	unit string
	// interval lies between two looks, and silence is how long the host may fail to answer.
	interval, silence time.Duration
}

// jobState is a unit's SubState. Any but these three means that its command runs.
type jobState string

const (
	absent    jobState = "dead"
	succeeded jobState = "exited"
	failed    jobState = "failed"
)

func (s jobState) runs() bool { return s != absent && s != succeeded && s != failed }

// Each of these takes the unit and its log, and is safe to repeat when its answer was lost.
var (
	startJob = script{"start", `unit=$1 log=$2; shift 2
[ "$(systemctl show --value --property=SubState "$unit")" = dead ] || exit 0
mkdir -p "${log%/*}"; rm -f "$log"
systemd-run --quiet --unit="$unit" --remain-after-exit \
	--property=StandardOutput="append:$log" --property=StandardError="append:$log" -- "$@"`}
	// The state comes first, so that the log of a job that has ended is whole.
	lookAtJob = script{"look", `systemctl show --value --property=SubState "$1"
[ ! -e "$2" ] || tail -c "+$3" "$2"`}
	clearJob = script{"clear", `case $(systemctl show --value --property=SubState "$1") in
exited) systemctl stop "$1" ;;
failed) systemctl reset-failed "$1" ;;
esac`}
)

// log is in memory, so that it can tell of a full disk.
func (j job) log() string { return "/run/hyperkube/" + j.unit + ".log" }

func (j job) run(ctx context.Context, s script, args ...string) (string, error) {
	return retry(ctx, j.m, j.silence, func(ctx context.Context) (string, error) {
		output, err := j.host.run(ctx, nil, s, append([]string{j.unit + ".service", j.log()}, args...)...)
		// An exec that the runtime's restart cuts short can end with no error.
		if err == nil && s == lookAtJob && !strings.Contains(output, "\n") {
			err = io.ErrUnexpectedEOF
		}
		return output, err
	})
}

func (j job) start(ctx context.Context, command ...string) error {
	_, err := j.run(ctx, startJob, command...)
	return err
}

// look returns the job's state, and its log from an offset on.
func (j job) look(ctx context.Context, offset int) (jobState, string, error) {
	output, err := j.run(ctx, lookAtJob, strconv.Itoa(offset+1))
	first, log, _ := strings.Cut(output, "\n")
	return jobState(first), log, err
}

// errUnseen says that a job may still be running.
var errUnseen = errors.New("its result is unknown")

var errInstallFailed = errors.New("the install failed, for the reason above")

var errRestarted = errors.New("the install was stopped, or the node restarted; see `hyperkube node status` there")

// follow passes on each line that the job prints, and returns how it ended. It then clears the unit away.
func (j job) follow(ctx context.Context, say func(string)) (jobState, error) {
	for offset := 0; ; {
		now, log, err := j.look(ctx, offset)
		for line := range strings.Lines(log) {
			if strings.HasSuffix(line, "\n") || !now.runs() {
				offset += len(line)
				say(strings.TrimSuffix(line, "\n"))
			}
		}
		if err == nil && !now.runs() {
			if _, err = j.run(ctx, clearJob); err == nil {
				return now, nil
			}
		}
		if err == nil {
			err = j.m.Clock.Sleep(ctx, j.interval)
		}
		if err != nil {
			return now, fmt.Errorf("%w: %w", errUnseen, err)
		}
	}
}

// await is follow for an install, whose own lines have said what went wrong.
func (j job) await(ctx context.Context, say func(string)) error {
	switch end, err := j.follow(ctx, say); {
	case err != nil:
		return fmt.Errorf("the install goes on by itself, with its log in %s there, but %w", j.log(), err)
	case end == absent:
		return errRestarted
	case end == failed:
		return errInstallFailed
	}
	return nil
}

// resume waits for an install that an earlier rollout has left running, and clears one that has ended.
func (j job) resume(ctx context.Context, say func(string)) error {
	now, _, err := j.look(ctx, 0)
	switch {
	case err != nil || now == absent:
	case now.runs():
		say("following the install that an earlier rollout began")
		return j.await(ctx, say)
	default:
		_, err = j.run(ctx, clearJob)
	}
	if err != nil {
		return fmt.Errorf("an install may be running there, but %w: %w", errUnseen, err)
	}
	return nil
}
