package balancer

import (
	"testing"
	"time"

	"hyperpack/internal/node/state"
)

const restoredRevision = 1_800_000_000_000_000

func (w *worker) awaitMark() {
	w.t.Helper()
	until(w.t, "the revision is saved", func() bool {
		known, _ := state.BalancerFile.Read(w.Machine)
		return known.Revision == restoredRevision
	})
}

func (w *worker) wantRefused(s *server) {
	w.t.Helper()
	until(w.t, s.address+" is refused", func() bool {
		for _, each := range w.pool.servers() {
			if each.Address == s.address {
				return each.Problem == errReplaced.Error()
			}
		}
		return false
	})
	if address, _ := w.watch(); address == s.address {
		w.t.Error("a request reached it all the same")
	}
}

func TestAServerFromBeforeARestoreIsNotUsed(t *testing.T) {
	t.Parallel()
	c, root := newCluster(t, "127.0.0.1"), t.TempDir()
	old, given := c.start(), c.start()
	c.announce(old)
	w := c.worker(root, given.address)
	w.awaitSaved(1)
	w.awaitUsing(old)

	// kube-env's name now leads to the restored cluster, while the old one still runs.
	given.revision.Store(restoredRevision)
	w.awaitMark()
	ended := w.awaitUsing(given)

	// The old cluster takes its place at the same address, with no pause.
	given.revision.Store(restoredRevision - 2*restoreGap)
	select {
	case <-ended:
	case <-time.After(time.Minute):
		t.Fatal("the connection stays open")
	}
	w.wantRefused(given)

	w.stop()
	w = c.worker(root, given.address)
	w.wantRefused(old)
	// A server that is not ready is otherwise the last resort.
	old.unready.Store(true)
	until(t, "it is not ready", func() bool { return w.pool.servers()[0].Problem != errReplaced.Error() })
	if address, _ := w.watch(); address == old.address {
		t.Error("a request reached the old server")
	}

	// A member that lags, or an operator's own snapshot, is not that far behind.
	given.revision.Store(restoredRevision - restoreGap/2)
	w.awaitUsing(given)

	// Another KUBERNETES_MASTER_NAME is the operator's word.
	w.stop()
	old.unready.Store(false)
	c.worker(root, old.address).awaitUsing(old)
}
