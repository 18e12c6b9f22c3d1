package etcdrestore

const (
	// Margin covers what an etcd that was killed had told its clients, but had stored only in its log.
	// By default that is at most 10,000 revisions.
	Margin = 1_000_000
	// BlindMargin is for abandoned data that cannot be read: days of writing at etcd's highest rate.
	BlindMargin = 1_000_000_000
)

// Revision returns where a cluster goes on from a Snapshot that has reached this revision. Its clients may have seen
// any later one, also after an earlier restore of the same file, and no disk may be left to tell. But no etcd
// writes once a microsecond, so the clock is ahead of them all.
func (r Request) Revision(reached int64) int64 {
	if byClock := r.Now.UnixMicro(); byClock > reached+Margin {
		return byClock
	}
	// The clock is wrong, or was.
	return reached + BlindMargin
}
