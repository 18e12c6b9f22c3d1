package compile

import (
	"fmt"
	"strings"
	"testing"
)

func TestAFoldersPatchThatReachesNothingIsPassedOverAndListed(t *testing.T) {
	t.Parallel()
	c, said := smallCompiler(t), &notes{}
	folder := func(names ...string) Changes {
		changes := patched(t, names...)
		for _, p := range changes.Patches {
			p.InFolder = true
		}
		return changes
	}
	c.Progress = said
	if got := greeting(t, buildChanged(t, *c, folder("scripts", "vendor", "unlinked"))); got != "dirty hello fixed text1.0" {
		t.Errorf("the binary says %q", got)
	}
	const want = "Patch scripts is passed over, since none of its files reaches the binary: hack/lib/version.sh, hack/tools/tools.go."
	if !strings.Contains(fmt.Sprint(said), want) {
		t.Errorf("the build said %v", said)
	}
	for name, changes := range map[string]Changes{"named by itself": patched(t, "scripts"), "made in another repository": folder("other-root")} {
		if _, err := changedRequest(t, c, changes); err == nil || !strings.Contains(err.Error(), "changes nothing that is linked") {
			t.Errorf("a patch that was %s gave %v", name, err)
		}
	}
}
