package compile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	gomodule "golang.org/x/mod/module"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/patch"
)

// fipsModule is the certified version of Go's cryptographic module.
const fipsModule = "v1.0.0"

// Changes is what a spec asks to have other than upstream has it.
type Changes struct {
	Patches []*patch.Patch
	// Unlisted holds the patch files that their folder's series leaves out.
	Unlisted []string `json:"-"`
	// Modules is by module path.
	Modules map[string]Override
	FIPS    bool
	// Programs is sorted by name.
	Programs []Program
	// Bundled names the bundled components that are linked. They are no change to upstream's, and need no record.
	Bundled []string
}

// Override is what takes the place of a module's pin: a version, a version of a fork, or a folder.
type Override struct {
	Version, Fork string
	// Dir is left out of cache keys, where Hash stands for it.
	Dir  string `json:"-"`
	Hash string
}

// CheckModulePath refuses a module that cannot be overridden.
func CheckModulePath(path string) error {
	if path == kubernetesModule {
		return fmt.Errorf("%s cannot be replaced: choose its version with kubernetes, and change it with patches", path)
	}
	return gomodule.CheckPath(path)
}

// NewOverride checks a version of a module, or of its fork.
func NewOverride(path, fork, version string) (Override, error) {
	if version == "" || gomodule.CanonicalVersion(version) != version {
		return Override{}, fmt.Errorf("%q is not a full version such as v1.2.3; `go list -m %s@COMMIT` gives a commit's",
			version, cmp.Or(fork, path))
	}
	if fork == path {
		fork = ""
	}
	return Override{Version: version, Fork: fork}, gomodule.Check(cmp.Or(fork, path), version)
}

// EditsSource reports whether any code is not upstream's.
func (c Changes) EditsSource() bool { return len(c.Patches) > 0 || len(c.Modules) > 0 }

func (c Changes) fipsVersion() string {
	if c.FIPS {
		return fipsModule
	}
	return ""
}

// Differs says how a record differs from these changes, as "it has X, and the spec Y". It returns
// nothing if the record is of them.
func (c Changes) Differs(record releaseinfo.Changes) string {
	if edited := c.EditedSince(record); edited != "" {
		return "it has another content of " + edited + " than the spec"
	}
	var havePatches, wantPatches, haveModules, wantModules []string
	for _, p := range record.Patches {
		havePatches = append(havePatches, p.Name)
	}
	for _, p := range c.Patches {
		wantPatches = append(wantPatches, p.Name)
	}
	for _, m := range record.Modules {
		if m.By == releaseinfo.BySpec {
			haveModules = append(haveModules, m.Path+": "+m.Source())
		}
	}
	for _, path := range slices.Sorted(maps.Keys(c.Modules)) {
		wanted := releaseinfo.ModuleChange{To: c.Modules[path].Version, Fork: c.Modules[path].Fork}
		wantModules = append(wantModules, path+": "+wanted.Source())
	}
	switch {
	case !slices.Equal(havePatches, wantPatches):
		return fmt.Sprintf("it has the patches [%s], and the spec [%s]",
			strings.Join(havePatches, ", "), strings.Join(wantPatches, ", "))
	case !slices.Equal(haveModules, wantModules):
		return fmt.Sprintf("it has the modules {%s}, and the spec {%s}",
			strings.Join(haveModules, ", "), strings.Join(wantModules, ", "))
	case record.FIPS != c.fipsVersion():
		return fmt.Sprintf("it has fips: %t, and the spec fips: %t", record.FIPS != "", c.FIPS)
	}
	return c.programsDiffer(record.Programs)
}

// EditedSince names a patch or folder that the record has with another hash, if there is one.
func (c Changes) EditedSince(record releaseinfo.Changes) string {
	for _, had := range record.Patches {
		if slices.ContainsFunc(c.Patches, func(p *patch.Patch) bool { return p.Name == had.Name && p.SHA256 != had.SHA256 }) {
			return "the patch " + had.Name
		}
	}
	for _, had := range record.Modules {
		if now := c.Modules[had.Path]; now.Dir != "" && had.To == "" && now.Hash != had.Hash {
			return "the folder " + now.Dir
		}
	}
	return c.editedProgram(record.Programs)
}

// announce lists, once in a run, what the changes came to.
func (c *Compiler) announce(record releaseinfo.Changes) {
	if c.announced {
		return
	}
	c.announced = true
	for _, p := range record.Patches {
		if len(p.Files) == 0 {
			c.Progress.Notef("Patch %s is passed over, since none of its files reaches the binary: %s.", p.Name, someOf(p.Skipped))
			continue
		}
		c.Progress.Notef("Patch %s changes %s.", p.Name, someOf(p.Files))
		if len(p.Skipped) > 0 {
			c.Progress.Notef("Patch %s: passed over, since they do not reach the binary: %s.", p.Name, someOf(p.Skipped))
		}
	}
	for _, m := range record.Modules {
		c.Progress.Notef("Module %s: %s -> %s (for %s).", m.Path, cmp.Or(m.From, "none"), m.Source(), m.By)
	}
}

// filesShown is how many files a message names.
const filesShown = 8

func someOf(files []string) string {
	if len(files) <= filesShown {
		return strings.Join(files, ", ")
	}
	return fmt.Sprintf("%s and %d more (%s lists them)",
		strings.Join(files[:filesShown], ", "), len(files)-filesShown, releaseinfo.FileName)
}
