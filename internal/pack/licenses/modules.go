package licenses

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"
)

// termsFile matches the files that set terms for code: not NOTICE, PATENTS or LICENSE.docs.
var (
	termsFile = regexp.MustCompile(`(?i)^(licen[cs]e|copying|unlicense)([-._].*)?$`)
	docsFile  = regexp.MustCompile(`(?i)[-._]docs?(\.|$)`)
)

// OfModules reads a compile's licenses.tar.gz, and returns the terms of these modules by path,
// Go's own as "stdlib". A file counts for the innermost module that holds it.
func (c *Classifier) OfModules(tarball io.Reader, modules []string) (map[string]Terms, error) {
	plain, err := gzip.NewReader(tarball)
	if err != nil {
		return nil, err
	}
	all := map[string]Terms{}
	for archive := tar.NewReader(plain); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, err
		}
		name := path.Base(header.Name)
		module := owner(path.Dir(strings.TrimPrefix(header.Name, "LICENSES/")), modules)
		if header.Typeflag != tar.TypeReg || !termsFile.MatchString(name) || docsFile.MatchString(name) || module == "" {
			continue
		}
		text, err := io.ReadAll(io.LimitReader(archive, maxText))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", header.Name, err)
		}
		found, whole, err := c.scan(string(text))
		if err != nil {
			return nil, err
		}
		if !whole && strings.TrimSpace(string(text)) != "" {
			found.add(found.quote(path.Base(module), string(text)))
		}
		terms := all[module]
		terms.merge(found)
		all[module] = terms
	}
}

// owner returns the module that a folder of LICENSES/ belongs to, or "".
func owner(dir string, modules []string) string {
	vendored, inVendor := strings.CutPrefix(dir, "vendor/")
	switch {
	case dir == "go":
		return "stdlib"
	case dir == "hyperpack":
		return ""
	case !inVendor:
		return "k8s.io/kubernetes"
	}
	for ; vendored != "." && vendored != "/"; vendored = path.Dir(vendored) {
		if slices.Contains(modules, vendored) {
			return vendored
		}
	}
	return ""
}
