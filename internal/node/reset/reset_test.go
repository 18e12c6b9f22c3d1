package reset

import (
	"slices"
	"testing"
)

func TestMountsBelowReadsEscapesAndSparesTheFolderItself(t *testing.T) {
	const table = `/dev/sdb /var/lib/kubelet ext4 rw 0 0
tmpfs /var/lib/kubelet/pods/a\040b\134040 tmpfs rw 0 0
tmpfs /var/lib/kubelet-other/x tmpfs rw 0 0
`
	if got := mountsBelow(table, "/var/lib/kubelet"); !slices.Equal(got, []string{`/var/lib/kubelet/pods/a b\040`}) {
		t.Errorf("%q", got)
	}
}
