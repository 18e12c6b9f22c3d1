package state

import "testing"

func TestPodsFormat1IsReadWhole(t *testing.T) { readWhole(t, "format1-pods.json", PodsFile) }
