package debiantest

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/md5"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"path"
)

// Package is a made-up Debian package.
type Package struct {
	Name string
	// Version defaults to 1.0-1.
	Version string
	// Fields are more lines for the control file: "Depends: libc6\n".
	Fields string
	// Pocket is "", Updates or Security.
	Pocket string
	Files  []File
}

// File is an entry of a package. Its header goes in as it is, however hostile.
type File struct {
	tar.Header
	Text string
}

// Regular returns an executable file.
func Regular(name, text string) File {
	return File{Header: tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: 0o755, Size: int64(len(text))}, Text: text}
}

// Symlink returns a symbolic link.
func Symlink(name, target string) File {
	return File{Header: tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}}
}

// Dir returns a folder.
func Dir(name string) File {
	return File{Header: tar.Header{Name: name, Typeflag: tar.TypeDir, Mode: 0o755}}
}

// Loader is the interpreter that every Program names.
const Loader = "/lib64/ld-linux-x86-64.so.2"

// Program returns just enough of an ELF program to name Loader and the libraries it needs.
func Program(libraries ...string) string {
	names := "\x00" + Loader + "\x00"
	var dynamic []elf.Dyn64
	for _, library := range libraries {
		dynamic = append(dynamic, elf.Dyn64{Tag: int64(elf.DT_NEEDED), Val: uint64(len(names))})
		names += library + "\x00"
	}
	const programsAt, sectionsAt, dynamicAt = 64, 64 + 56, 64 + 56 + 3*64
	namesAt := uint64(dynamicAt + 16*len(dynamic))
	var file []byte
	for _, part := range []any{
		elf.Header64{
			Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Type: uint16(elf.ET_DYN), Machine: uint16(elf.EM_X86_64), Version: 1,
			Phoff: programsAt, Phentsize: 56, Phnum: 1, Shoff: sectionsAt, Shentsize: 64, Shnum: 3,
		},
		elf.Prog64{Type: uint32(elf.PT_INTERP), Off: namesAt + 1, Filesz: uint64(len(Loader) + 1)},
		[]elf.Section64{
			{},
			{Type: uint32(elf.SHT_DYNAMIC), Off: dynamicAt, Size: namesAt - dynamicAt, Link: 2},
			{Type: uint32(elf.SHT_STRTAB), Off: namesAt, Size: uint64(len(names))},
		},
		dynamic,
	} {
		file, _ = binary.Append(file, binary.LittleEndian, part)
	}
	return string(file) + names
}

// BasePackages returns stand-ins for every package of the base, enough for it to be assembled.
func BasePackages() []Package {
	program := func(name string) File { return Regular(name, Program("libc.so.6")) }
	const libc = "Depends: libc6 (>= 1.0)\n"
	return []Package{
		{Name: "base-files", Files: []File{
			Regular("./usr/lib/os-release", "ID=debian\nVERSION_ID=\"13\"\nVERSION_CODENAME=trixie\n"),
			Symlink("./etc/os-release", "../usr/lib/os-release"),
		}},
		{Name: "base-passwd", Files: []File{
			Regular("./usr/share/base-passwd/passwd.master", "root:*:0:0:root:/root:/bin/bash\n"),
			Regular("./usr/share/base-passwd/group.master", "root:*:0:\n"),
		}},
		{Name: "busybox", Fields: libc, Files: []File{program("./usr/bin/busybox")}},
		{Name: "ca-certificates", Fields: "Depends: openssl, debconf | debconf-2.0\n", Files: []File{
			Regular("./usr/share/ca-certificates/mozilla/A.crt", "first"), Regular("./usr/share/ca-certificates/mozilla/B.crt", "second\n"),
		}},
		{Name: "conntrack", Fields: libc, Files: []File{program("./usr/sbin/conntrack")}},
		{Name: "dash", Fields: libc, Files: []File{Dir("./bin/"), program("./bin/dash"), Symlink("./bin/sh", "dash")}},
		{Name: "ebtables", Fields: libc, Files: []File{program("./usr/sbin/ebtables-legacy")}},
		{Name: "ipset", Fields: libc, Files: []File{program("./usr/sbin/ipset")}},
		{Name: "iptables", Fields: libc, Files: []File{program("./usr/sbin/xtables-nft-multi"), program("./usr/sbin/xtables-legacy-multi")}},
		{Name: "kmod", Fields: libc, Files: []File{program("./usr/bin/kmod"), Symlink("./usr/sbin/modprobe", "../bin/kmod")}},
		{Name: "libc6", Fields: "Source: glibc\nMulti-Arch: same\n", Files: []File{
			Regular("./usr"+Loader, "loader"), Regular("./usr/lib/x86_64-linux-gnu/libc.so.6", "library"),
		}},
		{Name: "netbase", Files: []File{Regular("./etc/protocols", "tcp 6 TCP\n")}},
		{Name: "nftables", Fields: libc, Files: []File{program("./usr/sbin/nft")}},
	}
}

func (p Package) version() string { return cmp.Or(p.Version, "1.0-1") }

func (p Package) control(arch string) string {
	return fmt.Sprintf("Package: %s\nVersion: %s\nArchitecture: %s\n%sDescription: a stand-in\n", p.Name, p.version(), arch, p.Fields)
}

// Deb returns the package as a .deb file for a Debian architecture.
func (p Package) Deb(arch string) []byte {
	var sums string
	for _, file := range p.Files {
		if file.Typeflag == tar.TypeReg {
			sums += fmt.Sprintf("%x  %s\n", md5.Sum([]byte(file.Text)), path.Clean(file.Name))
		}
	}
	deb := []byte("!<arch>\n")
	member := func(name string, data []byte) {
		deb = fmt.Appendf(deb, "%-16s%-12d%-6d%-6d%-8d%-10d`\n%s%s", name, 0, 0, 0, 100644, len(data), data, "\n"[:len(data)%2])
	}
	member("debian-binary", []byte("2.0\n"))
	member("control.tar", tarball([]File{Regular("./control", p.control(arch)), Regular("./md5sums", sums)}))
	member("data.tar", tarball(p.Files))
	return deb
}

// tarball ignores the writer's complaints, so that a file may claim more bytes than it has.
func tarball(files []File) []byte {
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	for _, file := range files {
		_ = archive.WriteHeader(&file.Header)
		_, _ = archive.Write([]byte(file.Text))
	}
	_ = archive.Close()
	return buffer.Bytes()
}

func gzipped(data []byte) []byte {
	var buffer bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&buffer, gzip.HuffmanOnly)
	_, _ = writer.Write(data)
	_ = writer.Close()
	return buffer.Bytes()
}
