package state

import "testing"

func TestTheAppliedKubeEnvsFormat1IsReadWhole(t *testing.T) {
	readWhole(t, "format1-applied.json", AppliedFile)
}
