package state

import (
	"path"
	"testing"
)

func TestARolloutsFormat1IsReadWhole(t *testing.T) {
	readWhole(t, "format1-rollout.json", RolloutFile)
	if path.Dir(RolloutFile.Path) != OutgoingDir {
		t.Errorf("%s would outlive its rollout's files, and a reset", RolloutFile.Path)
	}
}
