package reset

import (
	"os"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/values"
	"hyperpack/internal/node/state"
)

const (
	holdsKeys    = "; it holds the cluster's keys and Secrets"
	holdsBackups = "the backups, from which the cluster can be restored" + holdsKeys
)

// leftover is a kind of file that a reset leaves on purpose, and that holds secrets, takes room, or affects the next set-up.
type leftover struct {
	paths []string
	why   string
}

// leftovers is called before the reset, which removes the records that say where to look.
func leftovers(m *machine.Machine, backupDir, dataDir string) []leftover {
	filled := func(dir string) []string {
		if entries, _ := os.ReadDir(m.Path(dir)); len(entries) == 0 {
			return nil
		}
		return []string{dir}
	}
	var asides []string
	if dataDir != "" {
		entries, _ := os.ReadDir(m.Path(dataDir))
		for _, entry := range entries {
			if name := path.Join(dataDir, entry.Name()); strings.HasPrefix(name, etcd.Member(dataDir)+".") {
				asides = append(asides, name)
			}
		}
	}
	return []leftover{
		{filled(backupDir), holdsBackups},
		{m.Glob(state.RolloutDir + "/*.backup"), "the backup from before a rollout, from which the cluster can be restored" + holdsKeys},
		{m.Glob(state.BeforeUpgradeDir + "/*.backup"), "the backup from before an upgrade, from which the cluster can be restored" + holdsKeys},
		{asides, "etcd's data that a restore, healing or a failed upgrade set aside, which may be the only copy; it holds the cluster's Secrets"},
		{m.Glob(state.BeforeRestorePrefix + "*"), "the files that a restore replaced, which may be the only copy; it may hold keys"},
		{filled(builtin.VolumeDir), "the data of persistent volumes, with any that a restore set aside"},
		{filled(state.SpoolDir), "volumes from a backup that did not reach their nodes"},
		{[]string{component.PKIDir + "/ca.key"}, "the key of your own CA, which set-up did not make"},
		{filled(values.Dir), "the site's values for the product's charts; they may hold passwords"},
		{filled(path.Dir(render.AuditLog)), "the audit log; it names the cluster's users and objects"},
		{[]string{KeptKubeEnv}, "the kube-env, to set the node up again; it may hold a token or a password"},
		{[]string{state.TrustFile.Path}, "the keys whose releases this machine takes, since the release stays too"},
	}
}

// nameLeftovers tells of those that are still there.
func nameLeftovers(m *machine.Machine, all []leftover) {
	var lines []string
	for _, kind := range all {
		for _, name := range slices.DeleteFunc(kind.paths, func(name string) bool { return !m.Exists(name) }) {
			lines = append(lines, "  "+name+": "+kind.why)
		}
	}
	if len(lines) > 0 {
		m.Notef("Besides the release, its images and your own files, these stay. Remove them if the machine changes hands:\n%s",
			strings.Join(lines, "\n"))
	}
}

// rolloutBundles returns all that a rollout has left but its backup.
func rolloutBundles(m *machine.Machine) []string {
	return slices.DeleteFunc(m.Glob(state.RolloutDir+"/*"), func(name string) bool { return strings.HasSuffix(name, ".backup") })
}
