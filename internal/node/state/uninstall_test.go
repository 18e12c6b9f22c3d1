package state

import "testing"

func TestUninstallFormat1IsReadWhole(t *testing.T) {
	readWhole(t, "format1-uninstall.json", UninstallFile)
}
