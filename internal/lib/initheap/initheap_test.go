package initheap

import (
	"runtime/debug"
	"testing"
)

func TestEndLeavesTheUsualPaceOrAPackagesOwn(t *testing.T) {
	defer debug.SetGCPercent(usualPercent)
	End()
	if got := debug.SetGCPercent(33); got != usualPercent {
		t.Errorf("the collector is at %d%%, and was at %d%%", got, usualPercent)
	}
	End()
	if got := debug.SetGCPercent(usualPercent); got != 33 {
		t.Errorf("a package's own pace became %d%%", got)
	}
}
