package upgrade

import (
	"testing"

	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/feature"
	"hyperpack/internal/node/release/installed"
)

func TestAReleaseThatLacksAFeatureInUseIsRefused(t *testing.T) {
	all := dependencies
	t.Cleanup(func() { dependencies = all })
	carries := true
	dependencies = []dependency{{
		name: feature.Members, what: "the sample", remedy: "remove /etc/sample",
		inUse:    func(m *machine.Machine) bool { return m.Exists("/etc/sample") },
		hasFiles: func(*installed.Slot) bool { return carries },
	}}
	w := newWorld(t, kubeenv.Units, true, base)
	w.plain = base
	w.Write("/etc/sample", "")
	carries = false
	wantError(t, w.install(patch), "lacks the sample")
	carries = true
	must(t, w.install(patch))

	const refusal = "release " + base + " lacks the sample, which this node uses; first remove /etc/sample"
	wantError(t, w.install(base), refusal)
	wantError(t, w.rollback(false), refusal)
	w.wantNothingStopped()
	w.Delete("/etc/sample")
	must(t, w.rollback(false))
}
