package compile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/modfile"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/gzsplice"
	"hyperpack/internal/model/bundled"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/cache"
)

const (
	// ContainerdModule is the module of the bundled runtime.
	ContainerdModule = "github.com/containerd/containerd/v2"
	// DefaultContainerd is the version that is tested, of containerd's long-term line.
	DefaultContainerd = containerdLine + ".7"
	containerdLine    = "v2.3"
	// containerdTags follow buildFlags, whose tags they replace. They leave out snapshotters that need
	// programs of the host, Intel's RDT, the export of traces, and the writer of manual pages.
	containerdTags = "-tags=no_btrfs,no_devmapper,no_zfs,no_tracing,no_rdt,urfave_cli_no_docs"
)

// RuntimeExecutables are the programs of a runtime's compile.
var RuntimeExecutables = []string{bundled.Containerd, bundled.Shim, bundled.Ctr}

var containerdPattern = regexp.MustCompile(`^` + regexp.QuoteMeta(containerdLine) + `\.(0|[1-9][0-9]{0,3})$`)

// CheckContainerd refuses a version that is not of the line for which nodes write the configuration.
func CheckContainerd(version string) error {
	if !containerdPattern.MatchString(version) {
		return fmt.Errorf("%q is not a patch release of containerd %s, such as %s", version, containerdLine[1:], DefaultContainerd)
	}
	return nil
}

// RuntimeLock pins what a runtime's compile takes from outside, but for the toolchain, which is hyperkube's.
type RuntimeLock struct {
	Version string `json:"version"`
	// Sums holds the lines of go.sum.
	Sums []string `json:"sums"`
}

// Validate refuses a lock that ResolveRuntime could not have returned.
func (l *RuntimeLock) Validate() error {
	return cmp.Or(CheckContainerd(l.Version), checkSums(l.Sums))
}

// Wanted returns the version to compile for a spec that names this one or none, and whether the lock,
// which may be nil, pins it. An update never goes back.
func (l *RuntimeLock) Wanted(named string, update bool) (version string, pinned bool) {
	switch {
	case l == nil:
		return cmp.Or(named, DefaultContainerd), false
	case update:
		return cmp.Or(named, higher(l.Version, DefaultContainerd)), false
	}
	version = cmp.Or(named, l.Version)
	return version, version == l.Version
}

// ResolveRuntime downloads a version of containerd with the modules that it links, and pins them.
func (c *Compiler) ResolveRuntime(ctx context.Context, version string) (*RuntimeLock, error) {
	dir, err := os.MkdirTemp(c.Cache.Scratch(), "runtime")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	lock := &RuntimeLock{Version: version}
	if _, err := c.writeRuntimeModule(ctx, c.goCommand(dir, runtime.GOARCH, Changes{}), lock); err != nil {
		return nil, err
	}
	lock.Sums, err = readSums(dir)
	return lock, err
}

// writeRuntimeModule writes a module that only requires containerd, and lists its packages.
func (c *Compiler) writeRuntimeModule(ctx context.Context, gocmd goCommand, lock *RuntimeLock) (graph, error) {
	explain := func(err error) error {
		return cmp.Or(ctx.Err(), fmt.Errorf("runtime: cannot get containerd %s; check that version, and that GOPROXY can be reached:\n%s",
			lock.Version, gist(err)))
	}
	var found module
	out, err := c.download(ctx, gocmd, "mod", "download", "-json", ContainerdModule+"@"+lock.Version)
	if err := decodeModule(out, err, &found); err != nil {
		return nil, explain(err)
	}
	own, err := found.readGoMod()
	if err != nil {
		return nil, err
	}
	if err := writeFiles(gocmd.dir, map[string][]byte{
		"go.mod": separateGoMod(own, &modfile.Go{Version: "1.21"}, fmt.Appendf(nil, "require %s %s\n", ContainerdModule, lock.Version)),
		"go.sum": []byte(strings.Join(lock.Sums, "\n") + "\n"),
	}); err != nil {
		return nil, err
	}
	gocmd.pinnedOnly = true
	packages, err := c.list(ctx, gocmd, runtimeArguments()...)
	if err != nil {
		return nil, explain(err)
	}
	return packages, nil
}

func runtimeArguments() []string {
	arguments := []string{containerdTags}
	for _, name := range RuntimeExecutables {
		arguments = append(arguments, ContainerdModule+"/cmd/"+name)
	}
	return arguments
}

// RuntimeRequest says which runtime to compile.
type RuntimeRequest struct {
	Lock            *RuntimeLock
	Toolchain, Arch string
	FIPS            bool
}

// Runtime is the outcome of a runtime's compile for one architecture.
type Runtime struct {
	// Version is containerd's.
	Version string
	// Files holds RuntimeExecutables and LicensesFile.
	Files map[string]fstree.Content
	// Modules holds what each of RuntimeExecutables links.
	Modules map[string][]releaseinfo.Module
}

// BuildRuntime compiles containerd, ctr and the shim at containerd's own pins, or takes them from the cache.
func (c *Compiler) BuildRuntime(ctx context.Context, toolID string, request RuntimeRequest) (*Runtime, error) {
	sums, err := cache.Step(c.Cache, []any{"compile runtime", toolID, request}, func() (compiled, error) {
		return c.compileRuntime(ctx, request)
	})
	if err != nil {
		return nil, err
	}
	return newRuntime(sums.contents(c.Cache))
}

func (c *Compiler) compileRuntime(ctx context.Context, request RuntimeRequest) (_ compiled, err error) {
	dir, err := os.MkdirTemp(c.Cache.Scratch(), "runtime")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	gocmd := c.goCommand(dir, request.Arch, Changes{FIPS: request.FIPS})
	packages, err := c.writeRuntimeModule(ctx, gocmd, request.Lock)
	if err != nil {
		return nil, err
	}
	if err := gocmd.checkToolchain(ctx, request.Toolchain); err != nil {
		return nil, err
	}
	step := c.Progress.Start(fmt.Sprintf("compile containerd %s for linux/%s", request.Lock.Version, request.Arch), packages.stale())
	defer func() { step.End(err) }()
	outDir := filepath.Join(dir, "_out") + "/"
	ldflags := "-ldflags=-s -w -buildid= -X " + ContainerdModule + "/version.Version=" + request.Lock.Version
	arguments := slices.Concat([]string{"build", "-v", "-o", outDir, ldflags}, buildFlags, runtimeArguments())
	if _, err := gocmd.run(ctx, packages.advance(step), arguments...); err != nil {
		return nil, err
	}
	licenses, err := c.licenses(packages)
	if err != nil {
		return nil, err
	}
	licenses.Remove(ownLicenses)
	writers := map[string]func(io.Writer) error{
		LicensesFile: func(w io.Writer) error { return gzsplice.WriteTar(w, licenses.Entries(), time.Unix(0, 0), nil) },
	}
	for _, name := range RuntimeExecutables {
		content, err := fstree.FromFile(outDir + name)
		if err != nil {
			return nil, err
		}
		writers[name] = content.CopyTo
	}
	return c.store(writers)
}

func newRuntime(files map[string]fstree.Content) (*Runtime, error) {
	r := &Runtime{Files: files, Modules: map[string][]releaseinfo.Module{}}
	for _, name := range RuntimeExecutables {
		modules, err := LinkedModules(name, files[name])
		if err != nil {
			return nil, err
		}
		at := slices.IndexFunc(modules, func(m releaseinfo.Module) bool { return m.Path == ContainerdModule })
		if at < 0 || modules[at].Version != cmp.Or(r.Version, modules[at].Version) {
			return nil, fmt.Errorf("%s was not compiled from %s", name, strings.TrimSpace(ContainerdModule+" "+r.Version))
		}
		r.Version, r.Modules[name] = modules[at].Version, modules
	}
	return r, nil
}

// LoadPrebuiltRuntime takes the runtime's programs from one platform's folder of an earlier release, and checks them.
func LoadPrebuiltRuntime(store *cache.Cache, dir, arch string) (*Runtime, error) {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no %s, so that release was built without the runtime; compile without --prebuilt", dir)
	}
	files := map[string]fstree.Content{}
	for _, name := range append([]string{LicensesFile}, RuntimeExecutables...) {
		var err error
		if files[name], err = loadChecked(store, filepath.Join(dir, name)); err == nil && name != LicensesFile {
			_, err = Inspect(filepath.Join(dir, name), arch)
		}
		if err != nil {
			return nil, err
		}
	}
	return newRuntime(files)
}
