// Package compile turns a Kubernetes version into hyperkube and the tiny programs, by writing a
// scratch Go module and running the go command in it.
package compile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/modfile"

	"hyperpack/internal/lib/progress"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/cache"
)

const kubernetesModule = "k8s.io/kubernetes"

// Compiler compiles hyperkube.
type Compiler struct {
	Cache *cache.Cache
	// Sources is this module's tree, from which the packages that hyperkube links are copied.
	Sources fs.FS
	// Environ is the environment for the go command.
	Environ  []string
	Offline  bool
	Progress progress.Reporter

	announced bool
}

// Lock pins everything that a compile takes from outside.
type Lock struct {
	Kubernetes string `json:"kubernetes"`
	// Released is the time of upstream's tag, and Commit its commit if the module proxy knows it.
	Released  time.Time               `json:"released"`
	Commit    string                  `json:"commit,omitempty"`
	Kubeadm   releaseinfo.KubeadmTags `json:"kubeadm"`
	Toolchain string                  `json:"toolchain"`
	// Changes pins the patches and modules, as they are with every component linked.
	releaseinfo.Changes
	// Bundled holds, by component, the version of each bundled one that Sums covers.
	Bundled map[string]string `json:"bundled,omitempty"`
	// Sums holds the lines of go.sum.
	Sums []string `json:"sums"`
}

var (
	wordPattern = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z._-]*$`)
	sumPattern  = regexp.MustCompile(`^[!-~]+ v[!-~]+ h1:[0-9A-Za-z+/]{43}=$`)
)

// Validate refuses a lock whose text could be mistaken for a flag, a directive or another tag.
func (l *Lock) Validate() error {
	for _, word := range []string{l.Kubernetes, l.Kubeadm.Etcd, l.Kubeadm.Pause, l.Kubeadm.CoreDNS, cmp.Or(l.Commit, "0")} {
		if !wordPattern.MatchString(word) {
			return fmt.Errorf("%q is not a version, tag or commit", word)
		}
	}
	return checkSums(l.Sums)
}

func checkSums(lines []string) error {
	for _, line := range lines {
		if !sumPattern.MatchString(line) {
			return fmt.Errorf("%q is not a line of go.sum", line)
		}
	}
	return nil
}

// Etcd returns the version of etcd's module that matches the image tag which kubeadm names.
func (l *Lock) Etcd() string {
	return "v" + l.Kubeadm.Etcd[:max(0, strings.LastIndexByte(l.Kubeadm.Etcd, '-'))]
}

// Resolve downloads a Kubernetes version with the modules that it links, tries the changes on it,
// and pins them all. The lock serves every choice among the core components.
func (c *Compiler) Resolve(ctx context.Context, version string, changes Changes) (*Lock, error) {
	return c.resolve(ctx, version, Request{Components: lockedComponents(changes), Changes: changes})
}

func lockedComponents(changes Changes) []component.Component {
	return slices.DeleteFunc(component.Known(), func(c component.Component) bool {
		return c.Bundled && !slices.Contains(changes.Bundled, c.Name)
	})
}

// resolve pins what a request needs that has no lock yet.
func (c *Compiler) resolve(ctx context.Context, version string, request Request) (*Lock, error) {
	return c.resolveThen(ctx, version, request, func(*scratch) error { return nil })
}

// resolveThen also has inspect look at the scratch module, before that is removed.
func (c *Compiler) resolveThen(ctx context.Context, version string, request Request, inspect func(*scratch) error) (*Lock, error) {
	dir, err := os.MkdirTemp(c.Cache.Scratch(), "resolve")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	// FIPS comes with the toolchain, and needs no pin of its own.
	request.Changes.FIPS = false
	gocmd := c.goCommand(dir, runtime.GOARCH, request.Changes)
	upstream, err := findKubernetes(ctx, gocmd, version)
	if err != nil {
		return nil, err
	}
	lock := &Lock{Kubernetes: version, Released: upstream.Time.UTC(), Commit: upstream.Origin.Hash}
	out, err := c.download(ctx, gocmd, "mod", "download", "-json", kubernetesModule+"@"+version)
	if err := decodeModule(out, err, &upstream); err != nil {
		return nil, err
	}
	if lock.Kubeadm, err = readKubeadmTags(upstream.Dir); err != nil {
		return nil, err
	}
	request.Lock = lock
	s, err := c.writeModule(ctx, gocmd, request)
	if err != nil {
		return nil, err
	}
	if err := inspect(s); err != nil {
		return nil, err
	}
	lock.Changes, lock.Bundled = s.record, lock.bundledVersions(request.Changes.Bundled)
	sums, err := os.ReadFile(filepath.Join(dir, "go.sum"))
	if err != nil {
		return nil, err
	}
	lock.Sums = strings.Split(strings.TrimSpace(string(sums)), "\n")
	lock.Toolchain, err = gocmd.toolchain(ctx)
	return lock, err
}

// Answers reports whether the lock pins these patches, modules, programs and bundled components.
func (l *Lock) Answers(changes Changes) bool {
	changes.FIPS = false
	return changes.Differs(l.Changes) == "" && maps.Equal(l.Bundled, l.bundledVersions(changes.Bundled))
}

// Keep takes over an earlier lock's toolchain, and refuses a module whose hash has changed since.
func (l *Lock) Keep(old *Lock) error {
	l.Toolchain, l.Released, l.Commit = old.Toolchain, old.Released, old.Commit
	for _, line := range l.Sums {
		name, _, _ := strings.Cut(line, " h1:")
		if slices.ContainsFunc(old.Sums, func(had string) bool { return had != line && strings.HasPrefix(had, name+" ") }) {
			return fmt.Errorf("%s has another hash than the lock pins; find out why before you run `hyperpack lock --update`", name)
		}
	}
	return nil
}

// unpinnedError is an imported package that no required module has.
type unpinnedError struct{ path string }

func (e unpinnedError) Error() string {
	return "with these patches and modules, no pinned module has the imported package " + e.path +
		"; give a version that has it, under modules or in a patch to go.mod"
}

// download runs a go command that may fetch modules, and shows that as a step if it does.
func (c *Compiler) download(ctx context.Context, gocmd goCommand, args ...string) ([]byte, error) {
	var step progress.Step
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var unpinned error
	out, err := gocmd.run(ctx, func(line string) bool {
		if path, ok := strings.CutPrefix(line, "go: finding module for package "); ok && gocmd.pinnedOnly && unpinned == nil {
			unpinned = unpinnedError{path}
			stop()
		}
		if !strings.HasPrefix(line, "go: downloading ") {
			return false
		}
		if step == nil {
			step = c.Progress.Start("download Go modules", 0)
		}
		step.Advance(1)
		return true
	}, args...)
	err = cmp.Or(unpinned, err)
	if step != nil {
		step.End(err)
	}
	return out, err
}

// module is what the go command reports of a module.
type module struct {
	Path, Version, Dir, GoMod string
	Sum, GoModSum             string
	Time                      time.Time
	Origin                    struct{ Hash string }
	Replace                   *module
	// Error is a string from `go mod download` and an object from `go list`.
	Error json.RawMessage
}

func (m module) readGoMod() (*modfile.File, error) {
	text, err := os.ReadFile(m.GoMod)
	if err != nil {
		return nil, err
	}
	return modfile.Parse(m.Path+"/go.mod", text, nil)
}

func decodeModule(out []byte, runErr error, m *module) error {
	if err := json.Unmarshal(out, m); runErr == nil {
		return err
	}
	if m.Error != nil {
		return fmt.Errorf("%w%s", runErr, m.Error)
	}
	return runErr
}

// findKubernetes fetches only the module's go.mod, so a wrong version is refused in seconds.
func findKubernetes(ctx context.Context, gocmd goCommand, version string) (module, error) {
	var upstream module
	if err := checkGoIsNewEnough(ctx, gocmd, version); err != nil {
		return upstream, err
	}
	out, err := gocmd.run(ctx, nil, "list", "-m", "-json", kubernetesModule+"@"+version)
	if err := decodeModule(out, err, &upstream); err != nil {
		return upstream, fmt.Errorf("cannot get Kubernetes %s; "+
			"check that this version exists and that GOPROXY can be reached: %w", version, err)
	}
	return upstream, nil
}

// readKubeadmTags reads kubeadm's constants from source, since a cross-built kubeadm cannot be asked.
func readKubeadmTags(kubernetesDir string) (releaseinfo.KubeadmTags, error) {
	path := filepath.Join(kubernetesDir, "cmd/kubeadm/app/constants/constants.go")
	source, err := os.ReadFile(path)
	if err != nil {
		return releaseinfo.KubeadmTags{}, err
	}
	constant := func(name string) string {
		match := regexp.MustCompile(`(?m)^\s*` + name + `\s*= "([0-9A-Za-z][0-9A-Za-z._-]*)"`).FindSubmatch(source)
		if match == nil {
			err = errors.Join(err, fmt.Errorf("%s has no constant %s; this Kubernetes needs a newer hyperpack", path, name))
			return ""
		}
		return string(match[1])
	}
	tags := releaseinfo.KubeadmTags{
		Etcd: constant("DefaultEtcdVersion"), Pause: constant("PauseVersion"), CoreDNS: constant("CoreDNSVersion"),
	}
	return tags, err
}

// CheckExists refuses, in seconds, a Kubernetes version that cannot be had.
func (c *Compiler) CheckExists(ctx context.Context, version string) error {
	_, err := findKubernetes(ctx, c.goCommand(c.Cache.Scratch(), runtime.GOARCH, Changes{}), version)
	return err
}
