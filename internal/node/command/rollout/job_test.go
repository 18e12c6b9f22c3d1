package rollout

import (
	"context"
	"io"
	"testing"
	"time"

	"hyperpack/internal/testkit/fakenode"
)

// answering is a host that gives these outputs in turn.
type answering []string

func (a *answering) run(context.Context, io.Reader, script, ...string) (output string, _ error) {
	output, *a = (*a)[0], (*a)[1:]
	return output, nil
}

func (*answering) leave(context.Context) {}

func TestALookThatIsCutShortIsRepeated(t *testing.T) {
	j := job{m: fakenode.New(t).Machine, host: &answering{"", "runn", "exited\ndone\n"}, silence: time.Minute}
	if state, log, err := j.look(t.Context(), 0); state != succeeded || log != "done\n" || err != nil {
		t.Errorf("got %q, %q and %v", state, log, err)
	}
}
