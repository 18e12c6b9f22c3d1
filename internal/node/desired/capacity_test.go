package desired

import (
	"testing"
	"time"

	"hyperpack/internal/model/render"
	"hyperpack/internal/testkit/fakenode"
)

func TestTheHostsOwnInhibitDelay(t *testing.T) {
	n := fakenode.New(t)
	for _, each := range []struct {
		file, line string
		want       time.Duration
	}{
		{"/etc/systemd/logind.conf", "#InhibitDelayMaxSec=5", 0},
		{"/etc/systemd/logind.conf", "InhibitDelayMaxSec = 1min 30s\r", 90 * time.Second},
		{"/etc/systemd/logind.conf.d/99-kubelet.conf", "InhibitDelayMaxSec=45", 45 * time.Second},
		{"/usr/lib/systemd/logind.conf.d/unattended.conf", "InhibitDelayMaxSec=30", 30 * time.Second},
		{render.LogindFile, "InhibitDelayMaxSec=45s", 30 * time.Second},
		{"/etc/systemd/logind.conf.d/unattended.conf", "", 45 * time.Second},
	} {
		n.Write(each.file, "[Login]\n"+each.line+"\n")
		if got := inhibitDelay(n.Machine); got != each.want {
			t.Errorf("after %q in %s: %s, want %s", each.line, each.file, got, each.want)
		}
	}
}
