// Package site takes up what an operator puts in the node's folders: manifests to apply, and images to load.
package site

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/health"
	"hyperpack/internal/node/images"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/pki"
	"hyperpack/internal/node/record"
)

// The operator's folders.
const (
	AddonDir = component.ConfigDir + "/addons.d"
	ImageDir = machine.StateDir + "/images"
)

const (
	// stateFile is gone after a boot, so each file is then taken up again.
	stateFile = "/run/hyperkube/site.json"
	interval  = 2 * time.Second
	// A failure is tried again after a pause that doubles: a kind may yet be defined, or a server start.
	firstPause, longestPause = 5 * time.Second, 10 * time.Minute
	maxManifest              = 16 << 20
	applyLimit               = 5 * time.Minute
)

// File is how one of the operator's files stands.
type File struct {
	Path string `json:"path"`
	// Problem is "" for a file that was taken up, and for one that is yet to be.
	Problem string `json:"problem,omitempty"`
	Done    bool   `json:"done,omitempty"`

	// Version tells one content from another. Next is when to try it, after a Pause.
	Version string        `json:"version"`
	Next    time.Time     `json:"next"`
	Pause   time.Duration `json:"pause"`
}

// Read returns the files as they last stood, sorted.
func Read(m *machine.Machine) ([]File, error) { return machine.ReadRecord[[]File](m, stateFile) }

// Watch takes up each file that appears or changes, until the context ends.
func Watch(ctx context.Context, m *machine.Machine) {
	for told := ""; ; {
		if err := Sync(ctx, m); err != nil && err.Error() != told && ctx.Err() == nil {
			told = err.Error()
			m.Notef("%v", err)
		}
		if m.Clock.Sleep(ctx, interval) != nil {
			return
		}
	}
}

// versions returns the size and time of each file, but for those that editors and copying leave beside it.
func versions(m *machine.Machine) map[string]string {
	found := map[string]string{}
	for _, file := range slices.Concat(m.Glob(AddonDir+"/*"), m.Glob(ImageDir+"/*")) {
		name := strings.ToLower(path.Base(file))
		litter := strings.HasPrefix(name, ".") || strings.HasPrefix(name, "#") || strings.HasSuffix(name, "~") ||
			slices.Contains([]string{".bak", ".old", ".orig", ".part", ".tmp", ".swp", ".md", ".txt", ".sha256"}, path.Ext(name))
		if info, err := os.Stat(m.Path(file)); err == nil && !litter {
			found[file] = fmt.Sprint(info.Size(), info.ModTime().UnixNano())
		}
	}
	return found
}

// Sync takes up what is due. A file is due once it has stayed the same from one call to the next,
// so that one which is still being copied is left alone.
func Sync(ctx context.Context, m *machine.Machine) error {
	node, err := record.Read(m)
	if err != nil {
		return err
	}
	before, err := Read(m)
	if err != nil {
		return err
	}
	found := versions(m)
	var files []File
	for _, name := range slices.Sorted(maps.Keys(found)) {
		file := File{Path: name, Version: found[name], Pause: firstPause}
		if i := slices.IndexFunc(before, func(old File) bool { return old.Path == name && old.Version == file.Version }); i >= 0 {
			if file = before[i]; !file.Done && !m.Clock.Now().Before(file.Next) {
				file.try(ctx, m, node)
			}
		}
		files = append(files, file)
	}
	if slices.Equal(files, before) {
		return nil
	}
	return m.WriteRecord(stateFile, files)
}

func (f *File) try(ctx context.Context, m *machine.Machine, node *record.Node) {
	takeUp := apply
	if path.Dir(f.Path) == ImageDir {
		takeUp = load
	}
	err := takeUp(ctx, m, node, f.Path)
	if f.Problem, f.Done = "", err == nil; f.Done {
		m.Notef("took up %s", f.Path)
		return
	}
	f.Problem = health.Quote(err.Error())
	f.Next, f.Pause = m.Clock.Now().Add(f.Pause), min(2*f.Pause, longestPause)
	m.Notef("%s: %s", f.Path, f.Problem)
}

func apply(ctx context.Context, m *machine.Machine, node *record.Node, file string) error {
	info, err := os.Stat(m.Path(file))
	switch {
	case err != nil:
		return err
	case !node.ControlPlane:
		return errors.New("only a control-plane node applies manifests; move it there")
	case !info.Mode().IsRegular() || !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(file))):
		return errors.New("it is not a .yaml, .yml or .json file; rename it, or move it out")
	case info.Size() > maxManifest:
		return fmt.Errorf("it is larger than %d MiB; split it", maxManifest>>20)
	}
	ctx, cancel := context.WithTimeout(ctx, applyLimit)
	defer cancel()
	return kube.Kubectl(ctx, m, pki.AdminKubeconfig(m), "apply", file)
}

func load(ctx context.Context, m *machine.Machine, node *record.Node, file string) error {
	archive, err := images.FromFile(m.Path(file), runtime.GOARCH)
	if err != nil {
		return err
	}
	loader, err := images.NewLoader(m, node.Runtime())
	if err != nil {
		return err
	}
	// A bad archive must not cost the node its runtime.
	loader.Options = images.Options{Attempts: 1, NoRestart: true}
	_, err = loader.Load(ctx, []images.Archive{archive})
	return err
}
