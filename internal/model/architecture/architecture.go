// Package architecture is the table of the processors that a release can be built for, with what
// each other system calls them.
package architecture

import (
	"debug/elf"
	"slices"
)

// Architecture is one row of the table.
type Architecture struct {
	// Go is the name in specs, images and file names.
	Go string
	// Kernel is what `uname -m` prints, and rpm's name too.
	Kernel  string
	Debian  string
	Systemd string
	Machine elf.Machine
}

var table = []Architecture{
	{Go: "amd64", Kernel: "x86_64", Debian: "amd64", Systemd: "x86-64", Machine: elf.EM_X86_64},
	{Go: "arm64", Kernel: "aarch64", Debian: "arm64", Systemd: "arm64", Machine: elf.EM_AARCH64},
	{Go: "ppc64le", Kernel: "ppc64le", Debian: "ppc64el", Systemd: "ppc64-le", Machine: elf.EM_PPC64},
	{Go: "s390x", Kernel: "s390x", Debian: "s390x", Systemd: "s390x", Machine: elf.EM_S390},
}

// Names returns Go's names, sorted.
func Names() []string {
	var names []string
	for _, a := range table {
		names = append(names, a.Go)
	}
	return names
}

// Known reports whether the table has Go's name.
func Known(name string) bool { return slices.Contains(Names(), name) }

// Of returns the row with Go's name, which is empty unless that is Known.
func Of(name string) Architecture {
	if i := slices.Index(Names(), name); i >= 0 {
		return table[i]
	}
	return Architecture{}
}

// NameOf returns Go's name for the number in an ELF header, or ELF's own for one that the table lacks.
func NameOf(machine elf.Machine) string {
	for _, a := range table {
		if a.Machine == machine {
			return a.Go
		}
	}
	return machine.String()
}
