package state

import "testing"

func TestARotationsFormat1IsReadWhole(t *testing.T) {
	readWhole(t, "format1-rotation.json", RotationFile)
}
