package compile

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/semver"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/gzsplice"
	"hyperpack/internal/lib/progress"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flagcheck"
	"hyperpack/internal/pack/cache"
)

// Request says what to compile.
type Request struct {
	Lock *Lock
	// Version is what the components will report: the lock's, with any +suffix.
	Version    string
	Components []component.Component
	Changes    Changes
	Arch       string
	BuildDate  time.Time
}

// compiled is the cached outcome of a compile, by file name.
type compiled map[string]cache.Sum

func (c compiled) Blobs() []cache.Sum { return slices.Collect(maps.Values(c)) }

func (c compiled) contents(store *cache.Cache) map[string]fstree.Content {
	files := map[string]fstree.Content{}
	for name, sum := range c {
		files[name] = store.Content(sum)
	}
	return files
}

// Build compiles the programs, or takes them from the cache without running the go command.
// toolID identifies this build of hyperpack, and so the sources that it embeds.
func (c *Compiler) Build(ctx context.Context, toolID string, request Request) (*Programs, error) {
	sums, err := cache.Step(c.Cache, []any{"compile", toolID, request}, func() (compiled, error) {
		return c.compile(ctx, request)
	})
	if err != nil {
		return nil, err
	}
	programs, err := newPrograms(sums.contents(c.Cache))
	if err != nil {
		return nil, err
	}
	c.announce(programs.Changes)
	return programs, nil
}

func (c *Compiler) compile(ctx context.Context, request Request) (compiled, error) {
	dir, err := os.MkdirTemp(c.Cache.Scratch(), "module")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	s, err := c.writeModule(ctx, c.goCommand(dir, request.Arch, request.Changes), request)
	if err != nil {
		return nil, err
	}
	if err := s.gocmd.checkToolchain(ctx, request.Lock.Toolchain); err != nil {
		return nil, err
	}
	info, err := s.info(request)
	if err != nil {
		return nil, err
	}
	c.announce(s.record)
	c.warnOfGoEnvFile(ctx, request)
	if len(s.mod.patched) > 0 {
		if err := s.vendor(ctx); err != nil {
			return nil, err
		}
	}
	if err := s.linkPrograms(ctx, request.Components); err != nil {
		return nil, err
	}
	if err := writeFiles(dir, map[string][]byte{initTableFile: initTable(s.packages, request)}); err != nil {
		return nil, err
	}
	outDir := filepath.Join(dir, "_out") + "/"
	if err := c.link(ctx, s, request, outDir); err != nil {
		return nil, err
	}

	writers := map[string]func(io.Writer) error{InfoFile: info.write}
	programs := maps.Clone(tinyPrograms)
	programs[Hyperkube] = mainPackage
	for _, name := range info.Separate() {
		programs[name] = name
	}
	for name, importPath := range programs {
		content, err := fstree.FromFile(outDir + path.Base(importPath))
		if err != nil {
			return nil, err
		}
		writers[name] = content.CopyTo
	}
	licenses, err := c.licenses(s.everyPackage())
	if err != nil {
		return nil, err
	}
	writers[LicensesFile] = func(w io.Writer) error { return gzsplice.WriteTar(w, licenses.Entries(), request.BuildDate, nil) }
	if runtime.GOOS == "linux" && runtime.GOARCH == request.Arch {
		writers[FlagsFile] = func(w io.Writer) error { return recordFlags(ctx, w, outDir, request) }
	}
	result, err := c.store(writers)
	if err != nil {
		return nil, err
	}
	result[ImportsFile], err = c.Cache.Put(newImports(s.packages, request, result[Hyperkube].SHA256).write)
	return result, err
}

func (c *Compiler) store(writers map[string]func(io.Writer) error) (_ compiled, err error) {
	result := compiled{}
	for name, write := range writers {
		if result[name], err = c.Cache.Put(write); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return result, nil
}

// info returns build.json, which follows the changes where they touch what it says.
func (s *scratch) info(request Request) (info Info, err error) {
	info = newInfo(request)
	info.Changes = s.record
	for _, moved := range s.record.Modules {
		if moved.Path == etcdModule && moved.Fork == "" && info.Etcd != "" {
			info.Etcd = cmp.Or(moved.To, info.Etcd)
		}
	}
	if _, patched := s.mod.patched[kubernetesModule]; patched {
		info.Kubeadm, err = readKubeadmTags(filepath.Join(s.gocmd.dir, localDir(patchedDir, kubernetesModule)))
	}
	return info, err
}

// stale counts the packages that Go's build cache lacks.
func (g graph) stale() (count int64) {
	for _, p := range g {
		if p.Stale {
			count++
		}
	}
	return count
}

// advance returns the reader of `go build -v`, which names each package as it compiles it.
func (g graph) advance(step progress.Step) func(line string) bool {
	return func(line string) bool {
		_, compiling := g[line]
		if compiling {
			step.Advance(1)
		}
		return compiling
	}
}

func (c *Compiler) link(ctx context.Context, s *scratch, request Request, outDir string) (err error) {
	packages := s.everyPackage()
	stale := packages.stale()
	if stale >= coldPackages {
		c.Progress.Notef("%d packages are not in Go's build cache. "+
			"A cold compile takes minutes (about 11 on 2 cores); later builds only relink.", stale)
	}
	step := c.Progress.Start(fmt.Sprintf("compile %s for linux/%s", request.Version, request.Arch), stale)
	defer func() { step.End(err) }()
	progress := packages.advance(step)
	build := func(ldflags string, targets ...string) error {
		args := slices.Concat([]string{"build", "-v", "-o", outDir, "-ldflags=-s -w " + ldflags}, buildFlags, targets)
		_, err := s.gocmd.run(ctx, progress, args...)
		return err
	}
	if err := s.buildPrograms(ctx, progress, outDir); err != nil {
		return err
	}
	if stale >= coldPackages {
		if err := s.compileAhead(ctx, progress); err != nil {
			return err
		}
	}
	if err := build("-buildid=", slices.Sorted(maps.Values(tinyPrograms))...); err != nil {
		return err
	}
	return build(stamps(request)+s.programFlags(), mainPackage)
}

// stamps returns the linker flags that set the version.
func stamps(request Request) string {
	major, minor, _ := strings.Cut(semver.MajorMinor(request.Version)[1:], ".")
	treeState := "clean"
	if request.Changes.EditsSource() {
		treeState = "dirty"
	}
	flags := []string{"-buildid=" + buildIDPrefix + request.Version, "-X main.version=" + request.Version}
	for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		for _, setting := range []string{
			"gitVersion=" + request.Version, "gitMajor=" + major, "gitMinor=" + minor,
			"gitCommit=" + request.Lock.Commit, "gitTreeState=" + treeState,
			"buildDate=" + request.BuildDate.UTC().Format(time.RFC3339),
		} {
			flags = append(flags, "-X "+pkg+"."+setting)
		}
	}
	return strings.Join(flags, " ")
}

func recordFlags(ctx context.Context, w io.Writer, outDir string, request Request) error {
	record, err := flagcheck.Collect(ctx, outDir+Hyperkube, request.Lock.Kubernetes, request.Components)
	if err != nil {
		return err
	}
	for _, c := range request.Components {
		command := []string{outDir + Hyperkube, c.Name}
		if c.Separate {
			command = []string{outDir + c.Name}
		}
		if c.Program && c.Server != nil {
			if err := record.Replace(ctx, c.Name, outDir, command...); err != nil {
				return err
			}
		}
	}
	data, err := record.Encode()
	if err != nil {
		return err
	}
	_, err = w.Write(data)
	return err
}
