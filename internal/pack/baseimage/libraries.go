package baseimage

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/lib/fstree"
)

// multiarch names the folder in which each architecture's loader looks for libraries.
var multiarch = map[elf.Machine]string{
	elf.EM_X86_64: "x86_64-linux-gnu", elf.EM_AARCH64: "aarch64-linux-gnu",
	elf.EM_PPC64: "powerpc64le-linux-gnu", elf.EM_S390: "s390x-linux-gnu",
}

// linkage is what an ELF file asks of the dynamic loader.
type linkage struct {
	interpreter string
	needed      []string
	searchPath  []string
	// versions are those of the symbols that it imports: GLIBC_2.38.
	versions []string
}

// CheckLibraries fails, naming each file, if a program or library in the tree needs a loader or a
// shared library that is not where the loader would look.
func CheckLibraries(tree *fstree.Tree) error {
	entries := tree.Entries()
	anywhere := map[string]bool{}
	for _, entry := range entries {
		if strings.Contains(entry.Path, ".so") && isFile(tree, entry.Path) {
			anywhere[path.Base(entry.Path)] = true
		}
	}
	var problems []error
	for _, entry := range entries {
		if entry.Kind != fstree.Regular {
			continue
		}
		links, err := readLinkage(entry)
		if err != nil {
			problems = append(problems, fmt.Errorf("/%s: %w", entry.Path, err))
		}
		var missing []string
		if links.interpreter != "" && !isFile(tree, links.interpreter) {
			missing = append(missing, links.interpreter)
		}
		for _, library := range links.needed {
			found := slices.ContainsFunc(links.searchPath, func(folder string) bool { return isFile(tree, folder+"/"+library) })
			// A library or plug-in may count on the search path of the program that loads it.
			found = found || links.interpreter == "" && anywhere[library] || path.IsAbs(library) && isFile(tree, library)
			if !found {
				missing = append(missing, library)
			}
		}
		if missing != nil {
			problems = append(problems, fmt.Errorf("/%s needs %s, which the base lacks; add the package that has it to base.packages",
				entry.Path, strings.Join(missing, " and ")))
		}
	}
	return errors.Join(problems...)
}

// readLinkage returns nothing for a file that is not ELF, or is for no supported processor.
func readLinkage(entry fstree.Entry) (linkage, error) {
	r, err := entry.Content.Open()
	if err != nil {
		return linkage{}, err
	}
	defer r.Close()
	magic, err := io.ReadAll(io.LimitReader(r, int64(len(elf.ELFMAG))))
	if err != nil || string(magic) != elf.ELFMAG {
		return linkage{}, err
	}
	random, ok := r.(io.ReaderAt)
	if !ok {
		data, err := entry.Content.ReadAll()
		if err != nil {
			return linkage{}, err
		}
		random = bytes.NewReader(data)
	}
	file, err := elf.NewFile(random)
	if err != nil {
		return linkage{}, fmt.Errorf("damaged ELF file: %w", err)
	}
	triplet, supported := multiarch[file.Machine]
	if !supported {
		return linkage{}, nil
	}
	// The base has no ld.so.cache, so only the loader's built-in folders count.
	links := linkage{searchPath: []string{"lib/" + triplet, "usr/lib/" + triplet, "lib", "usr/lib"}}
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			name, err := io.ReadAll(io.LimitReader(segment.Open(), maxPath))
			if err != nil {
				return linkage{}, fmt.Errorf("damaged ELF file: %w", err)
			}
			links.interpreter = strings.TrimRight(string(name), "\x00")
		}
	}
	needed, neededErr := file.DynString(elf.DT_NEEDED)
	runPath, runPathErr := file.DynString(elf.DT_RUNPATH)
	rPath, rPathErr := file.DynString(elf.DT_RPATH)
	if err := errors.Join(neededErr, runPathErr, rPathErr); err != nil {
		return linkage{}, fmt.Errorf("damaged ELF file: %w", err)
	}
	origin := strings.NewReplacer("$ORIGIN", path.Dir(entry.Path), "${ORIGIN}", path.Dir(entry.Path))
	for _, folders := range append(runPath, rPath...) {
		links.searchPath = append(links.searchPath, strings.Split(origin.Replace(folders), ":")...)
	}
	links.needed = needed
	// The error is that of a file whose symbols have no versions.
	libraries, _ := file.DynamicVersionNeeds()
	for _, library := range libraries {
		for _, version := range library.Needs {
			links.versions = append(links.versions, version.Dep)
		}
	}
	return links, nil
}
