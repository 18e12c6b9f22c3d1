package baseimage

import (
	"bytes"
	"fmt"
	"path"
	"strings"

	"hyperpack/internal/lib/fstree"
)

// maxSettings is the limit on each small file that is read into memory here.
const maxSettings = 1 << 20

// busyboxTools are the applets of Debian's BusyBox that get a link. The rest run as "busybox NAME".
var busyboxTools = strings.Fields(`
	awk base64 basename cat chgrp chmod chown chroot clear cmp cp cut date dd df diff dirname dmesg du
	echo egrep env expr false fgrep find free grep gunzip gzip head hexdump hostname id ip kill less ln
	ls md5sum mkdir mkfifo mknod mktemp more mount mv nc netstat nproc nslookup od pidof ping printf ps
	pwd readlink realpath rm rmdir sed seq sha256sum sleep sort stat sync sysctl tail tar tee test
	timeout top touch tr true truncate umount uname uniq uptime vi wc wget which whoami xargs yes zcat [`)

const nsswitch = `passwd: files
group: files
shadow: files
hosts: files dns
networks: files
protocols: files
services: files
ethers: files
rpc: files
`

// configure stands in for the packages' install scripts.
func configure(tree *fstree.Tree, packages []*unpacked) error {
	entries := []fstree.Entry{
		fstree.Dir("dev", 0o755), fstree.Dir("proc", 0o755), fstree.Dir("sys", 0o755), fstree.Dir("root", 0o700),
		fstree.Dir("tmp", 0o1777), fstree.Dir("var/tmp", 0o1777), fstree.Dir("run/lock", 0o1777),
		fstree.Dir("var/log", 0o755), fstree.Dir("usr/local/bin", 0o755),
		fstree.File("etc/nsswitch.conf", 0o644, fstree.Text(nsswitch)),
		fstree.Symlink("etc/mtab", "../proc/self/mounts"),
	}
	for _, step := range []func(*fstree.Tree) ([]fstree.Entry, error){accounts, certificates, alternatives} {
		more, err := step(tree)
		if err != nil {
			return err
		}
		entries = append(entries, more...)
	}
	return tree.Add(append(entries, dpkgRecords(tree, packages)...)...)
}

// accounts returns Debian's standard users and groups, and the one that distroless images run as.
func accounts(tree *fstree.Tree) ([]fstree.Entry, error) {
	var entries []fstree.Entry
	for _, file := range [][2]string{
		{"passwd", "nonroot:*:65532:65532:nonroot:/nonexistent:/usr/sbin/nologin\n"},
		{"group", "nonroot:*:65532:\n"},
	} {
		master, err := readSmall(tree, "usr/share/base-passwd/"+file[0]+".master")
		if err != nil {
			return nil, err
		}
		if !hasProgram(tree, "bash") {
			master = bytes.ReplaceAll(master, []byte(":/bin/bash\n"), []byte(":/bin/sh\n"))
		}
		entries = append(entries, fstree.File("etc/"+file[0], 0o644, fstree.Bytes(append(master, file[1]...))))
	}
	return entries, nil
}

// certificates returns the bundle that update-ca-certificates would write.
func certificates(tree *fstree.Tree) ([]fstree.Entry, error) {
	const folder = "usr/share/ca-certificates/"
	var bundle []byte
	for _, entry := range tree.Entries() {
		if strings.HasPrefix(entry.Path, folder) && path.Ext(entry.Path) == ".crt" && entry.Kind == fstree.Regular {
			certificate, err := readSmall(tree, entry.Path)
			if err != nil {
				return nil, err
			}
			if bundle = append(append(bundle, bytes.TrimSpace(certificate)...), '\n'); len(bundle) > 8*maxSettings {
				return nil, fmt.Errorf("/%s holds more than %d MiB of certificates", folder, 8*maxSettings>>20)
			}
		}
	}
	if bundle == nil {
		return nil, fmt.Errorf("no package puts a certificate in /%s; run hyperpack lock --update", folder)
	}
	return []fstree.Entry{fstree.File("etc/ssl/certs/ca-certificates.crt", 0o644, fstree.Bytes(bundle))}, nil
}

// alternatives returns the links that update-alternatives and "busybox --install" would make.
func alternatives(tree *fstree.Tree) ([]fstree.Entry, error) {
	for _, program := range []string{
		"sh", "busybox", "xtables-nft-multi", "xtables-legacy-multi", "nft", "ipset", "conntrack", "modprobe",
	} {
		if !hasProgram(tree, program) {
			return nil, fmt.Errorf("no package provides the program %s; run hyperpack lock --update", program)
		}
	}
	var links []fstree.Entry
	for _, suffix := range []string{"", "-save", "-restore"} {
		links = append(links,
			fstree.Symlink("usr/sbin/iptables"+suffix, path.Base(WrapperPath)),
			fstree.Symlink("usr/sbin/ip6tables"+suffix, path.Base(WrapperPath)),
			fstree.Symlink("usr/sbin/ebtables"+suffix, "xtables-nft-multi"),
			fstree.Symlink("usr/sbin/arptables"+suffix, "xtables-nft-multi"))
	}
	for _, tool := range busyboxTools {
		if !hasProgram(tree, tool) {
			links = append(links, fstree.Symlink("usr/bin/"+tool, "busybox"))
		}
	}
	return links, nil
}

// dpkgRecords returns the database from which scanners learn the packages and who owns each file.
func dpkgRecords(tree *fstree.Tree, packages []*unpacked) []fstree.Entry {
	var entries []fstree.Entry
	var status strings.Builder
	for _, p := range packages {
		status.WriteString(p.control.Text + "Status: install ok installed\n\n")
		var sums strings.Builder
		for line := range strings.Lines(p.control.MD5Sums) {
			if _, name, _ := strings.Cut(strings.TrimSpace(line), "  "); isFile(tree, name) {
				sums.WriteString(line)
			}
		}
		name := p.Name
		if p.control.MultiArchSame {
			name += ":" + p.Arch
		}
		entries = append(entries, fstree.File("var/lib/dpkg/info/"+name+".md5sums", 0o644, fstree.Text(sums.String())))
	}
	return append(entries, fstree.File("var/lib/dpkg/status", 0o644, fstree.Text(status.String())))
}

func hasProgram(tree *fstree.Tree, name string) bool {
	return isFile(tree, "usr/bin/"+name) || isFile(tree, "usr/sbin/"+name)
}

// isFile reports whether name leads to a regular file.
func isFile(tree *fstree.Tree, name string) bool {
	resolved, err := tree.Resolve(name)
	entry, found := tree.Lookup(resolved)
	return err == nil && found && entry.Kind == fstree.Regular
}

func readSmall(tree *fstree.Tree, name string) ([]byte, error) {
	entry, found := tree.Lookup(name)
	if !found || entry.Kind != fstree.Regular {
		return nil, fmt.Errorf("no package provides /%s; run hyperpack lock --update", name)
	}
	if entry.Content.Size > maxSettings {
		return nil, fmt.Errorf("/%s is larger than %d MiB", name, maxSettings>>20)
	}
	return entry.Content.ReadAll()
}
