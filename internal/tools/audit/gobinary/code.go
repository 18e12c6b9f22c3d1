package gobinary

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// Code is what the linker kept.
type Code struct {
	// Packages holds the import path of each package of which there is any code.
	Packages map[string]bool
	// symbols holds sorted hashes, for the sake of memory. A collision can only make a function seem present.
	symbols []uint64
}

// anyPackage files a function whose package the name of its closure does not tell.
const anyPackage = "*"

func hash(pkg, symbol string) uint64 { return xxhash.Sum64String(pkg + " " + symbol) }

// Has reports whether a function of a package, or a method given as TYPE.NAME, may be in the program.
func (c *Code) Has(pkg, symbol string) bool {
	// The database numbers a package's init functions, as init#1.
	symbol, _, _ = strings.Cut(symbol, "#")
	_, found := slices.BinarySearch(c.symbols, hash(pkg, symbol))
	_, inClosure := slices.BinarySearch(c.symbols, hash(anyPackage, symbol))
	return found || inClosure
}

// add files a function by the linker's name for it, such as path/to/pkg.(*T[int]).M.func1.
func (c *Code) add(name, mainPath string) {
	name = undecorated(name)
	last := strings.LastIndexByte(name, '/') + 1
	dot := strings.IndexByte(name[last:], '.')
	if dot < 0 || strings.Contains(name[:last+dot], ":") {
		// The compiler's own, such as type:.eq.T, are no package's.
		return
	}
	pkg, parts := ImportPath(name[:last+dot]), strings.Split(name[last+dot+1:], ".")
	if pkg == "main" {
		pkg = mainPath
	}
	if !c.Packages[pkg] {
		c.Packages[strings.Clone(pkg)] = true
	}
	for i := range parts {
		// Method values end in -fm, and the bodies of loops over functions in -range1.
		parts[i], _, _ = strings.Cut(parts[i], "-")
	}
	for i, part := range parts {
		owner := pkg
		if i > 0 {
			// Up to Go 1.26 a closure is named after each function that it was inlined through, but only the first one's package.
			if owner = anyPackage; i == len(parts)-1 || strings.HasPrefix(parts[i-1], "(") {
				continue
			}
		}
		c.symbols = append(c.symbols, hash(owner, strings.Trim(part, "(*)")))
		if i+1 < len(parts) {
			c.symbols = append(c.symbols, hash(owner, strings.Trim(part, "(*)")+"."+parts[i+1]))
		}
	}
}

// undecorated leaves out type arguments, which may hold any text.
func undecorated(name string) string {
	if !strings.Contains(name, "[") {
		return name
	}
	var plain []byte
	depth, quoted := 0, false
	for i := 0; i < len(name); i++ {
		switch b := name[i]; {
		case quoted && b == '\\':
			i++
		case b == '"':
			quoted = !quoted
		case quoted:
		case b == '[':
			depth++
		case b == ']':
			depth--
		case depth <= 0:
			plain = append(plain, b)
		}
	}
	return string(plain)
}

var (
	fipsSnapshot   = regexp.MustCompile(`^crypto/internal/fips140/v[0-9][^/]*`)
	repeatedEscape = regexp.MustCompile(`%(25)+`)
)

// ImportPath returns a package's path as advisories have it: without the linker's escapes, and without the version that
// a FIPS build puts into the paths of Go's cryptographic module.
func ImportPath(path string) string {
	// Go 1.27 escapes the path again each time that it inlines a closure's function. No import path has a % of its own.
	if strings.Contains(path, "%25") {
		path = repeatedEscape.ReplaceAllString(path, "%")
	}
	if plain, err := url.PathUnescape(path); err == nil {
		path = plain
	}
	if strings.HasPrefix(path, "crypto/") {
		return fipsSnapshot.ReplaceAllString(path, "crypto/internal/fips140")
	}
	return path
}
