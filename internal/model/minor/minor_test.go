package minor

import (
	"testing"

	"golang.org/x/mod/semver"
)

func TestTheSupportedVersionsHaveNoGapAndTheDefaultIsFinal(t *testing.T) {
	all := Supported()
	for i, m := range all {
		if found, _ := Of(m.Tested); found.Number != m.Number || m.Number != all[0].Number+i {
			t.Errorf("the row of %s is out of place, or tests %s", m, m.Tested)
		}
	}
	if _, supported := Of(Default); !supported || semver.Prerelease(Default) != "" {
		t.Errorf("the default is %s", Default)
	}
	for _, version := range []string{"", "v1.34.0", "v2.37.0", "v1.99.0"} {
		if _, supported := Of(version); supported {
			t.Errorf("%q is supported", version)
		}
	}
}

func TestAKindThatIsNamedWinsOverItsWholeVersion(t *testing.T) {
	for kind, want := range map[string]int{"Ingress": 22, "NetworkPolicy": 16, "Deployment": 16} {
		if _, got := RemovalOf("extensions/v1beta1", kind); got != want {
			t.Errorf("%s went in 1.%d, want 1.%d", kind, got, want)
		}
	}
}
