package upkeep

import (
	"slices"
	"strings"
	"testing"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/runningnode"
)

const mib = 1 << 20

type world struct {
	*runningnode.Node
	keeper keeper
	etcd   *fakenode.Raft
}

// newWorld has this node's member, which leads, and so many more.
func newWorld(t *testing.T, others int, space fakenode.EtcdSpace) *world {
	w := &world{Node: runningnode.New(t, "")}
	for _, name := range []string{"ca.crt", "healthcheck-client.crt", "healthcheck-client.key"} {
		w.Write(component.PKIDir+"/etcd/"+name, "")
	}
	w.etcd = &w.Cluster.Etcd
	local, err := etcd.Local(w.Machine)
	w.Must(err)
	_, err = local.Status(t.Context())
	w.Must(err)
	for _, name := range []string{"b", "c"}[:others] {
		w.etcd.Add(name, name+".test")
	}
	w.etcd.Space = space
	return w
}

// after requires what the rounds of so much time do.
func (w *world) after(span time.Duration, want ...string) {
	w.T.Helper()
	w.Changes = nil
	for range span / interval {
		w.Pass(interval)
		w.Must(w.keeper.round(w.T.Context(), w.Machine))
	}
	for i := range want {
		want[i] = "etcd " + want[i]
	}
	if !slices.Equal(w.Changes, want) {
		w.T.Errorf("did %q, want %q", w.Changes, want)
	}
}

func (w *world) wantHealth(detail string, remedy, failed bool) {
	w.T.Helper()
	got, err := Probe(w.T.Context(), w.Machine)
	if err != nil || !strings.Contains(got.Detail, detail) || (got.Remedy != "") != remedy || got.Failed != failed {
		w.T.Errorf("%+v, %v; want %q", got, err, detail)
	}
}

func TestTheProbeWarnsAt80PercentAndFailsWhenFull(t *testing.T) {
	w := newWorld(t, 0, fakenode.EtcdSpace{Quota: 100 * mib, Live: 80*mib - 1})
	w.wantHealth("79 of 100 MiB used", false, false)
	w.etcd.Space.Live++
	w.wantHealth("nearly full (80 of 100 MiB)", true, false)
	w.etcd.Space.Quota = -1
	w.wantHealth("no quota", false, false)
	w.etcd.Space.Quota = 80 * mib
	w.wantHealth("etcd is full", true, true)
	w.etcd.Alarms = []string{"memberID:1 alarm:CORRUPT"}
	w.wantHealth("different data", true, true)
	w.after(time.Hour)
}

func TestAFullEtcdRecoversOnceItHasRoomAndDoesNotLoopUntilThen(t *testing.T) {
	w := newWorld(t, 2, fakenode.EtcdSpace{Quota: 100 * mib, Live: 100 * mib})
	w.wantHealth("etcd is full", true, true)
	reclaim := []string{"compact", "defragment b", "defragment c", "defragment hyperkube"}
	w.after(time.Hour, slices.Clone(reclaim)...)
	w.etcd.Space.Delete(mib)
	w.after(interval, slices.Clone(reclaim)...)
	w.wantHealth("etcd is full", true, true)
	w.etcd.Space.Delete(50 * mib)
	w.after(alarmPause, append(reclaim, "disarm")...)
	w.wantHealth("49 of 100 MiB used", false, false)
	w.after(3 * time.Hour)
}

func TestRoutineUpkeepWaitsForEveryMemberTheLeadAndTheLock(t *testing.T) {
	w := newWorld(t, 2, fakenode.EtcdSpace{Quota: 2048 * mib, Live: 100 * mib, Free: map[uint64]int64{1: 100 * mib, 2: 99 * mib, 3: 100 * mib}})
	w.etcd.Down = []uint64{2}
	w.after(time.Hour)
	w.etcd.Down, w.etcd.Leader = nil, 2
	w.after(time.Hour)
	w.etcd.Leader = 1
	held, err := w.TryLock(machine.NodeLock)
	w.Must(err)
	w.after(time.Hour)
	held.Close()
	w.after(interval, "defragment c", "defragment hyperkube")
	w.etcd.Space.Free[2] = 200 * mib
	w.after(routinePause - interval)
	w.after(interval, "defragment b")
}

func TestSetUpClearsAnAlarmThatOutlivedItsCause(t *testing.T) {
	for name, each := range map[string]struct {
		space  fakenode.EtcdSpace
		leader uint64
		want   string
	}{
		"a higher quota":                {fakenode.EtcdSpace{Quota: 200 * mib, Live: 100 * mib}, 1, ""},
		"a higher quota, on a follower": {fakenode.EtcdSpace{Quota: 200 * mib, Live: 100 * mib}, 2, ""},
		"a restore of deleted objects":  {fakenode.EtcdSpace{Quota: 100 * mib, Live: 10 * mib, History: 90 * mib}, 1, ""},
		"a restore of a full database":  {fakenode.EtcdSpace{Quota: 100 * mib, Live: 100 * mib}, 1, "etcd is full"},
	} {
		w := newWorld(t, 2, each.space)
		w.etcd.Alarms, w.etcd.Leader = []string{"memberID:99 alarm:NOSPACE"}, each.leader
		err := EnsureWritable{Node: w.Record, Limit: time.Minute}.Do(t.Context(), w.Machine)
		if (err != nil) != (each.want != "") || err != nil && !strings.HasPrefix(err.Error(), each.want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
