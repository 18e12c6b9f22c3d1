package state

import "testing"

func TestClockFormat1IsReadWhole(t *testing.T) { readWhole(t, "format1-clock.json", ClockFile) }
