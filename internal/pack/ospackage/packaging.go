package ospackage

import (
	"fmt"
	"strings"

	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
)

const summary = "Kubernetes components in one static binary"

func description(release *releaseinfo.Release) string {
	return "One binary that is each of these programs:\n " + strings.Join(release.Components, "\n ") +
		"\nWith it come their systemd units and container images. Nothing runs until\n" +
		component.KubeEnvFile + " says what kind of node this is."
}

// rivals names the other packages that own a component's path in /usr/bin.
type rivals struct {
	// standIn is the package that ours can stand in for, if any.
	standIn string
	others  []string
}

// relation is a package that ours provides, at a version.
type relation struct{ name, version string }

// relations returns what the release's package provides, and all that it conflicts with.
func relations(release *releaseinfo.Release, table map[string]rivals) (provides []relation, conflicts []string) {
	seen := map[string]bool{"": true}
	for _, c := range release.Components {
		if standIn := table[c].standIn; standIn != "" && c == component.Etcd {
			provides = append(provides, relation{standIn, artefact.PackageVersion(release.Etcd)})
		} else if standIn != "" {
			provides = append(provides, relation{standIn, artefact.FullVersion(release)})
		}
		for _, rival := range append([]string{table[c].standIn}, table[c].others...) {
			if !seen[rival] {
				conflicts, seen[rival] = append(conflicts, rival), true
			}
		}
	}
	return provides, conflicts
}

// The install scripts never fail, since a node that does not come up must not leave the package
// manager half done: the journal has the cause. In a chroot there is no systemd to tell.
const (
	systemdRuns = "[ -d /run/systemd/system ]"
	reloadUnits = "systemctl daemon-reload || true"
	// Configuring again restarts what the new release changes.
	configureAgain = "systemctl try-restart --no-block " + installtree.ConfigureUnit + " || true"
	awaitKubeEnv   = "systemctl start " + installtree.StartUnit + " || true"
)

// stopUnits returns commands that undo what configuring enabled. The operator's files stay. One by
// one, since the path unit and the monitor would bring back what stops before them. mayStop
// is a shell condition, which can use $unit.
func stopUnits(release *releaseinfo.Release, mayStop string) string {
	return fmt.Sprintf(`if command -v systemctl >/dev/null; then
	for unit in %s; do
		if %s; then systemctl stop "$unit" || true; fi
		systemctl --no-reload --quiet disable "$unit" || true
	done
fi
`, strings.Join(installtree.Units(release), " "), mayStop)
}
