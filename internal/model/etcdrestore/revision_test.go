package etcdrestore

import (
	"testing"
	"time"
)

func TestARestoredClusterIsAheadOfWhatItsClientsHaveSeen(t *testing.T) {
	const saved, writesASecond = 5000, 100_000
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	at := func(seconds time.Duration) Request { return Request{Now: start.Add(seconds * time.Second)} }
	first := at(0).Revision(saved)
	for what, c := range map[string]struct{ seen, got int64 }{
		"the same file again":         {first + 60*writesASecond, at(60).Revision(saved)},
		"a later file":                {first + 60*writesASecond, at(60).Revision(first + 1000)},
		"the first after a later one": {at(60).Revision(first+1000) + 60*writesASecond, at(120).Revision(saved)},
		"with no clock":               {first + 3600*writesASecond, Request{Now: time.Unix(0, 0)}.Revision(first)},
	} {
		if c.got <= c.seen || c.got >= 1<<53 {
			t.Errorf("%s: the revision is %d, and clients have seen %d", what, c.got, c.seen)
		}
	}
}
