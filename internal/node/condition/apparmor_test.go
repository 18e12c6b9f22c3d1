package condition

import (
	"strings"
	"testing"

	"hyperpack/internal/testkit/runningnode"
)

func TestAKernelWithAppArmorNeedsTheParser(t *testing.T) {
	const enabled = "/sys/module/apparmor/parameters/enabled"
	n := runningnode.New(t, "")
	for _, step := range []struct{ file, text, want string }{
		{enabled, "N\n", ""},
		{enabled, "Y\n", "warn: the kernel has AppArmor, but /sbin/apparmor_parser is missing"},
		{"/sbin/apparmor_parser", "", "ok: "},
	} {
		n.Write(step.file, step.text)
		if line := found(t, n.Machine)["AppArmor"]; !strings.HasPrefix(line, step.want) || step.want == "" && line != "" {
			t.Errorf("got %q, want %q", line, step.want)
		}
	}
}
