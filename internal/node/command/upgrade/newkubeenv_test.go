package upgrade

import (
	"testing"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
)

func TestAKubeEnvThatIsAboutToBeReplacedIsNotTried(t *testing.T) {
	w := newWorld(t, kubeenv.Pods, false, base)
	w.broken = base
	wantError(t, w.install(base), "set-up failed")
	w.NewKubeEnv = true
	must(t, w.install(base))
	if !w.did("start " + installtree.StartUnit) {
		t.Errorf("the node would not be set up at its next boot: %q", w.Changes)
	}
}
