package reset

import (
	"slices"
	"testing"

	"hyperpack/internal/node/state"
)

func TestServersStopBeforeWhatTheyNeed(t *testing.T) {
	owned := state.Owned{Units: []string{"etcd.service", "kube-apiserver.service", "kube-scheduler.service"}}
	if got := (seen{Owned: owned}).units(); !slices.Equal(got[len(got)-3:], []string{"kube-scheduler.service", "kube-apiserver.service", "etcd.service"}) {
		t.Error(got)
	}
}
