package site

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/manifest"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/site/edits"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
)

// setupLimit keeps a file that hangs, as on a webhook that is down, from holding up the node.
const setupLimit = time.Minute

// Addon applies an add-on's file, or with the verb diff fails if that would change anything.
// The fields that the site's files set keep the site's values.
func Addon(ctx context.Context, m *machine.Machine, node, verb, file string) error {
	objects, err := addonObjects(m, file)
	if err != nil {
		return err
	}
	return withCluster(m, node, func(c cluster) error {
		site, err := c.layers(ctx)
		if err != nil {
			return err
		}
		if len(sharedWith(objects, site...)) > 0 {
			return c.applyAddon(ctx, verb, objects, site)
		}
		return withoutSecrets(kube.Kubectl(ctx, m, pki.AdminKubeconfig(m), verb, file), objects)
	})
}

// unreported returns this node's copies that the cluster does not know of, by path; nil for a file that is gone.
func (c cluster) unreported(ctx context.Context) (map[string]*edits.Copy, error) {
	index, err := c.store.Index(ctx)
	if err != nil {
		return nil, err
	}
	copies := map[string]*edits.Copy{}
	for file := range Versions(c.m, AddonDir) {
		// The monitor says what is wrong with a file.
		if own, _, err := readObjects(c.m, file); err == nil && index.Files[StoredName(file)].Copies[c.store.Node] != edits.Digest(own.Text) {
			copies[file] = own
		}
	}
	for _, file := range c.removedFiles(index) {
		copies[file] = nil
	}
	return copies, nil
}

// removedFiles lists the files that the cluster takes this node to have, and that it has not.
func (c cluster) removedFiles(index *edits.Index) []string {
	// A folder that is missing may be on a disk that is not mounted.
	if !c.m.Exists(AddonDir) {
		return nil
	}
	return c.missingFiles(index)
}

func (c cluster) missingFiles(index *edits.Index) (files []string) {
	for name, record := range index.Files {
		if file := path.Join(component.ConfigDir, name); path.Dir(file) == AddonDir && record.Copies[c.store.Node] != "" && !c.m.Exists(file) {
			files = append(files, file)
		}
	}
	return files
}

// MissingFolders lists the operator's folders that set-up is to make.
func MissingFolders(ctx context.Context, m *machine.Machine, node *state.Node) (dirs []string) {
	if !m.Exists(state.ImageDir) {
		dirs = append(dirs, state.ImageDir)
	}
	if !node.ControlPlane || m.Exists(AddonDir) {
		return dirs
	}
	// If the cluster has files of this node's, an empty folder would say that the operator has removed them all.
	hadFiles := false
	_ = withCluster(m, node.Name, func(c cluster) error {
		return machine.Briefly(ctx, func(ctx context.Context) error {
			index, err := c.store.Index(ctx)
			hadFiles = err != nil || len(c.missingFiles(index)) > 0
			return err
		})
	})
	if hadFiles {
		return dirs
	}
	return append(dirs, AddonDir)
}

// State says whether the site's manifests need applying.
type State int

// The states.
const (
	None State = iota
	Applied
	Due
)

// Observe changes nothing. Where the cluster does not answer, the node's own files are taken to be due.
func Observe(ctx context.Context, m *machine.Machine, node string) (stands State) {
	if len(Versions(m, AddonDir)) > 0 {
		stands = Due
	}
	_ = withCluster(m, node, func(c cluster) error {
		var site []layer
		err := machine.Briefly(ctx, func(ctx context.Context) error {
			unreported, err := c.unreported(ctx)
			if len(unreported) > 0 {
				stands = Due
			} else if err == nil {
				if site, err = c.layers(ctx); err == nil {
					stands = None
				}
			}
			return err
		})
		for i := range site {
			if stands = Applied; machine.Briefly(ctx, func(ctx context.Context) error { return c.applyLayer(ctx, "diff", site, i) }) != nil {
				stands = Due
				break
			}
		}
		return err
	})
	return stands
}

// ApplyAll stores this node's edits in the cluster, and applies every file that is in force, wherever it was saved.
// It returns the problems of single files apart, since those are no reason for set-up to fail.
func ApplyAll(ctx context.Context, m *machine.Machine, node string) (problems []string, err error) {
	err = withCluster(m, node, func(c cluster) error {
		var site []layer
		limited, cancel := context.WithTimeout(ctx, setupLimit)
		defer cancel()
		unreported, err := c.unreported(limited)
		for _, file := range slices.Sorted(maps.Keys(unreported)) {
			_, reportErr := c.store.Report(limited, StoredName(file), unreported[file])
			err = errors.Join(err, reportErr)
		}
		if err == nil {
			site, err = c.layers(limited)
		}
		for i, l := range site {
			limited, cancel := context.WithTimeout(ctx, setupLimit)
			if err := c.applyLayer(limited, "apply", site, i); err != nil {
				problems = append(problems, l.name+": "+health.Quote(err.Error()))
			}
			cancel()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	_, err = m.WriteFile(state.SiteRetryFile, []byte(m.Clock.Now().Format(time.RFC3339Nano)), 0o644)
	return problems, err
}

// Restore applies objects of the add-ons that were deleted, and then the site's files that change them.
func Restore(ctx context.Context, m *machine.Machine, node string, objects []manifest.Object) error {
	return withCluster(m, node, func(c cluster) error {
		site, err := c.layers(ctx)
		if err == nil {
			err = c.applyAddon(ctx, "apply", objects, site)
		}
		for i, l := range site {
			if len(sharedWith(objects, l)) > 0 {
				err = errors.Join(err, c.applyLayer(ctx, "apply", site, i))
			}
		}
		return err
	})
}
