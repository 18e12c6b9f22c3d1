package backup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/manifest"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// collect reads the cluster's keys and the operator's files. It skips the files that set-up can generate from those.
func collect(m *machine.Machine, env *kubeenv.Env, backupDir string) (files []File, err error) {
	owned, err := state.ReadOwned(m)
	if err != nil {
		return nil, err
	}
	if owned.Unlisted {
		owned.Files = pki.Unlisted(m, true, true)
	}
	for _, name := range state.Union(below(m, component.ConfigDir, backupDir, 0), namedByServers(m, env)...) {
		ours := slices.Contains(owned.Files, name)
		// A kubeconfig that set-up looks after holds the node's name and address, whoever first wrote it.
		remade := ours || path.Dir(name) == component.ConfigDir && slices.Contains(pki.Files(true), name)
		info, err := os.Stat(m.Path(name))
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return nil, err
		case !info.Mode().IsRegular() || !restorable(name) || remade && !IsKey(name):
			continue
		case info.Size() > maxFile:
			m.Notef("warning: %s is left out, since it is larger than %d MiB", name, maxFile>>20)
			continue
		}
		data, err := m.ReadFile(name)
		if err != nil {
			return nil, fmt.Errorf("reading what the backup needs: %w", err)
		}
		if !render.IsGenerated(data) {
			mode := info.Mode().Perm() & reach(m, name)
			files = append(files, File{Path: name, Mode: mode, Owned: ours, Content: contentOf(data), Data: data})
		}
	}
	return files, nil
}

// reach returns the permissions that a file's folders leave it, since a restore makes folders that anyone may enter.
func reach(m *machine.Machine, name string) fs.FileMode {
	for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
		if info, err := os.Stat(m.Path(dir)); err == nil && info.Mode()&0o001 == 0 {
			return 0o700
		}
	}
	return fs.ModePerm
}

// below lists the files in a folder, except hidden files and backups. It follows links, as the servers do.
func below(m *machine.Machine, dir, backupDir string, depth int) (files []string) {
	const deepest = 8
	entries, _ := os.ReadDir(m.Path(dir))
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		switch info, err := os.Stat(m.Path(name)); {
		case err != nil, strings.HasPrefix(entry.Name(), "."), strings.HasSuffix(strings.TrimSuffix(name, ageExtension), extension), name == backupDir:
		case !info.IsDir():
			files = append(files, name)
		case depth < deepest:
			files = append(files, below(m, name, backupDir, depth+1)...)
		}
	}
	return files
}

// namedByServers lists the files that the units read, and those that flags name: as the servers were last set up,
// and in a kube-env that may not be applied yet.
func namedByServers(m *machine.Machine, env *kubeenv.Env) (files []string) {
	for _, c := range component.Servers() {
		environment, _ := render.UnitEnvironment(c)
		files = slices.Concat(files, environment, manifest.NamedFiles(state.ServerFlags(m, c.Name)), manifest.NamedFiles(env.Args[c.Name]))
	}
	return files
}
