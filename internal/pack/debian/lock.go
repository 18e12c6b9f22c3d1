package debian

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"hyperpack/internal/model/architecture"
)

// The archives that a package can come from, as Debian's snapshot service names them.
const (
	MainArchive     = "debian"
	SecurityArchive = "debian-security"
)

// maxDownload is the limit on one package or index. Debian's largest packages are about half of it.
const maxDownload = 4 << 30

// Arch returns Debian's name for a Go architecture.
func Arch(goArch string) (string, error) {
	if architecture.Known(goArch) {
		return architecture.Of(goArch).Debian, nil
	}
	return "", fmt.Errorf("unsupported architecture %q; use one of %s", goArch, strings.Join(architecture.Names(), ", "))
}

// Lock is the answer to a Request. It names no mirror.
type Lock struct {
	Suite string `json:"suite"`
	// Sources are the suites that were read: trixie, trixie-updates, trixie-security.
	Sources []string `json:"sources"`
	// Date is that of the newest signed Release that was read.
	Date      time.Time `json:"date"`
	Requested []string  `json:"requested"`
	// Packages is sorted by name, under Go's name for each architecture.
	Packages map[string][]Package `json:"packages"`
}

// Package is one .deb file.
type Package struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// Arch is Debian's name, or "all".
	Arch string `json:"arch"`
	// Source and SourceVersion name the source package, by which security advisories go.
	Source        string `json:"source"`
	SourceVersion string `json:"sourceVersion"`
	// Archive is MainArchive or SecurityArchive, and Path lies within it.
	Archive string `json:"archive"`
	Path    string `json:"path"`
	Size    int64  `json:"size"`
	SHA256  string `json:"sha256"`
}

var (
	suitePattern   = regexp.MustCompile(`^[a-z][a-z0-9.-]*$`)
	namePattern    = regexp.MustCompile(`^[a-z0-9][a-z0-9+.-]+$`)
	versionPattern = regexp.MustCompile(`^[A-Za-z0-9.+:~-]+$`)
	pathPattern    = regexp.MustCompile(`^(\w[\w.+~:-]*/)*\w[\w.+~:-]*$`)
	sumPattern     = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// CheckSuite refuses what cannot be a suite's name.
func CheckSuite(suite string) error {
	if !suitePattern.MatchString(suite) {
		return fmt.Errorf("%q is not a Debian suite; use a lower-case code name such as trixie", suite)
	}
	return nil
}

// CheckPackageName refuses what cannot be a package's name.
func CheckPackageName(name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%q is not a Debian package name; use lower-case letters, digits and + . - with no version", name)
	}
	return nil
}

func (r Request) check() error {
	errs := []error{CheckSuite(r.Suite)}
	for _, name := range r.Packages {
		errs = append(errs, CheckPackageName(name))
	}
	for _, arch := range r.Archs {
		_, err := Arch(arch)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (r Request) names() []string { return slices.Compact(slices.Sorted(slices.Values(r.Packages))) }

// Satisfies returns nil if the lock answers the request, and otherwise says how they differ.
func (l *Lock) Satisfies(request Request) error {
	if l.Suite != request.Suite {
		return fmt.Errorf("the lock is for Debian %s, not %s", l.Suite, request.Suite)
	}
	for _, name := range request.Packages {
		if !slices.Contains(l.Requested, name) {
			return fmt.Errorf("the lock was made without the package %s", name)
		}
	}
	for _, name := range l.Requested {
		if !slices.Contains(request.Packages, name) {
			return fmt.Errorf("the lock was made with the package %s, which is no longer asked for", name)
		}
	}
	for _, arch := range request.Archs {
		if len(l.Packages[arch]) == 0 {
			return fmt.Errorf("the lock has no Debian packages for %s", arch)
		}
	}
	return nil
}

// Validate refuses a lock that Resolve could not have returned.
func (l *Lock) Validate() error {
	if err := CheckSuite(l.Suite); err != nil {
		return err
	}
	if l.Date.IsZero() {
		return errors.New("the Debian packages have no date")
	}
	for _, goArch := range slices.Sorted(maps.Keys(l.Packages)) {
		arch, err := Arch(goArch)
		if err != nil {
			return err
		}
		seen := map[string]bool{}
		for _, p := range l.Packages[goArch] {
			if err := p.check(arch); err != nil {
				return fmt.Errorf("package %q for %s: %w", p.Name, goArch, err)
			}
			if seen[p.Name] {
				return fmt.Errorf("package %s is listed twice for %s", p.Name, goArch)
			}
			seen[p.Name] = true
		}
	}
	return nil
}

func (p Package) check(arch string) error {
	switch {
	case !versionPattern.MatchString(p.Version):
		return fmt.Errorf("%q is not a version", p.Version)
	case p.Arch != arch && p.Arch != "all":
		return fmt.Errorf("it is built for %q", p.Arch)
	case p.Archive != MainArchive && p.Archive != SecurityArchive:
		return fmt.Errorf("its archive is %q, not %s or %s", p.Archive, MainArchive, SecurityArchive)
	case !pathPattern.MatchString(p.Path):
		return fmt.Errorf("%q is not a path inside a Debian archive", p.Path)
	case p.Size <= 0 || p.Size > maxDownload:
		return fmt.Errorf("its size, %d, is not between 1 byte and %d GiB", p.Size, maxDownload>>30)
	case !sumPattern.MatchString(p.SHA256):
		return fmt.Errorf("%q is not a SHA-256 sum in lower-case hex", p.SHA256)
	}
	return CheckPackageName(p.Name)
}
