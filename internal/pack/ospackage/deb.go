package ospackage

import (
	"bytes"
	"crypto/md5"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/gzsplice"
	"hyperpack/internal/model/architecture"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
)

// debMaintainer has a reserved domain, since a release belongs to whoever built it.
const debMaintainer = "hyperpack <hyperpack@release.invalid>"

// debRivals covers Debian's packages and those of pkgs.k8s.io.
var debRivals = map[string]rivals{
	component.Kubelet: {standIn: "kubelet"},
	component.Kubeadm: {standIn: "kubeadm"},
	component.Kubectl: {standIn: "kubectl", others: []string{"kubernetes-client"}},
	component.Etcd:    {standIn: "etcd-server"},
}

const debCopyright = `Kubernetes is Copyright The Kubernetes Authors, and etcd is Copyright The etcd
Authors. They and hyperpack, which made this package, are under the Apache
License 2.0: see /usr/share/common-licenses/Apache-2.0.

Their sources are the Go modules published from
https://github.com/kubernetes/kubernetes and https://github.com/etcd-io/etcd.

The licence of each Go module that is linked into the binary is in
/` + installtree.DataDir + "/" + installtree.LicensesName + `. Each container image carries the
copyright files of its own packages in /usr/share/doc.
`

const lintianOverrides = `# The same file has to run in images that have no C library.
hyperkube: statically-linked-binary *
# deb-systemd-invoke will not start a unit that is enabled from /usr/lib. The scripts ask policy-rc.d themselves.
hyperkube: maintainer-script-calls-systemctl *
hyperkube: command-with-path-in-maintainer-script */usr/sbin/policy-rc.d*
# It names that folder only to have dpkg-query say whether a package owns its files.
hyperkube: uses-dpkg-database-directly *
# The package is not for Debian's archive.
hyperkube: initial-upload-closes-no-bugs *
# Kubernetes' and etcd's notices have no year.
hyperkube: copyright-without-copyright-notice
# Each program documents itself with --help.
hyperkube: no-manual-page *
`

// askPolicy defines "allowed UNIT ACTION". 101 and 106 are the two ways in which policy-rc.d says no.
const askPolicy = `allowed() {
	policy=0
	if [ -x /usr/sbin/policy-rc.d ]; then /usr/sbin/policy-rc.d "$1" "$2" || policy=$?; fi
	[ $policy != 101 ] && [ $policy != 106 ]
}`

// WriteDeb writes a Debian package. It uses gzip, which every dpkg reads, and has no conffile: all
// of /etc is the operator's, so an upgrade has nothing to ask.
func (p Payload) WriteDeb(w io.Writer) error {
	created := p.Release.Created
	entries, err := p.with(
		fstree.File("usr/share/doc/"+name+"/copyright", 0o644, fstree.Text(debCopyright)),
		fstree.File("usr/share/doc/"+name+"/changelog.Debian.gz", 0o644, fstree.Bytes(debChangelog(p.Release))),
		fstree.File("usr/share/lintian/overrides/"+name, 0o644, fstree.Text(lintianOverrides)))
	if err != nil {
		return err
	}
	control, err := p.debControlFiles(entries)
	if err != nil {
		return err
	}
	var controlTar bytes.Buffer
	if err := gzsplice.WriteTar(&controlTar, dotted(control), created, nil); err != nil {
		return err
	}
	// An ar archive: each member has a header, and is padded to an even length.
	header := func(member string, size int64) string {
		return fmt.Sprintf("%-16s%-12d0     0     100644  %-10d`\n", member, created.Unix(), size)
	}
	padding := func(size int64) string { return "\n"[:size%2] }
	size, err := p.spool(w,
		func(data io.WriteSeeker) error { return gzsplice.WriteTar(data, dotted(entries), created, p.Blocks) },
		func(dataSize int64) ([]byte, error) {
			if dataSize >= 1e10 {
				return nil, fmt.Errorf("a deb holds less than 10 GB, and the files take %d bytes; carry fewer extraImages", dataSize)
			}
			size := int64(controlTar.Len())
			return []byte("!<arch>\n" + header("debian-binary", 4) + "2.0\n" +
				header("control.tar.gz", size) + controlTar.String() + padding(size) + header("data.tar.gz", dataSize)), nil
		})
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, padding(size))
	return err
}

// dotted names the entries as dpkg-deb does: ./, ./usr/ and so on.
func dotted(entries []fstree.Entry) []fstree.Entry {
	named := []fstree.Entry{fstree.Dir(".", 0o755)}
	for _, entry := range entries {
		entry.Path = "./" + entry.Path
		named = append(named, entry)
	}
	return named
}

func (p Payload) debControlFiles(entries []fstree.Entry) ([]fstree.Entry, error) {
	var sums []byte
	var kibibytes int64
	for _, entry := range entries {
		kibibytes += max(1, (entry.Content.Size+1023)/1024)
		if entry.Kind == fstree.Regular {
			hash := md5.New()
			if err := entry.Content.CopyTo(hash); err != nil {
				return nil, fmt.Errorf("%s: %w", entry.Path, err)
			}
			sums = fmt.Appendf(sums, "%x  %s\n", hash.Sum(nil), entry.Path)
		}
	}
	// With DPKG_ROOT set, a script runs outside the root that is being changed.
	script := func(name, actions string, lines ...string) fstree.Entry {
		head := "#!/bin/sh\nset -e\ncase $1 in " + actions + ") ;; *) exit 0 ;; esac\n[ -z \"$DPKG_ROOT\" ] || exit 0\n"
		return fstree.File(name, 0o755, fstree.Text(head+strings.TrimSpace(strings.Join(lines, "\n"))+"\n"))
	}
	ifAllowed := func(action, command string) string {
		return fmt.Sprintf("if allowed %s %s; then %s; fi", installtree.ConfigureUnit, action, command)
	}
	return []fstree.Entry{
		fstree.File("control", 0o644, fstree.Text(p.debControl(kibibytes))),
		fstree.File("md5sums", 0o644, fstree.Bytes(sums)),
		// After abort-remove the package stays, but prerm has stopped and disabled its units.
		script("postinst", "configure | abort-remove", systemdRuns+" || exit 0", askPolicy, reloadUnits,
			ifAllowed("restart", configureAgain), ifAllowed("start", awaitKubeEnv)),
		script("postrm", "remove", systemdRuns+" || exit 0", reloadUnits),
		script("prerm", "remove", askPolicy, stopUnits(p.Release, systemdRuns+` && allowed "$unit" stop`)),
	}, nil
}

func (p Payload) debControl(kibibytes int64) string {
	var text strings.Builder
	field := func(key string, values ...string) {
		if len(values) > 0 {
			fmt.Fprintf(&text, "%s: %s\n", key, strings.Join(values, ", "))
		}
	}
	field("Package", name)
	field("Version", artefact.FullVersion(p.Release))
	field("Architecture", architecture.Of(p.Arch).Debian)
	field("Maintainer", debMaintainer)
	field("Installed-Size", fmt.Sprint(kibibytes))
	if p.Runtime != nil {
		field("Depends", "mount")
		field("Recommends", "kmod")
	} else {
		field("Depends", "iptables", "mount")
		// A runtime and CNI plugins often come from outside the package manager.
		field("Recommends", "containerd | containerd.io | cri-o", "containernetworking-plugins | kubernetes-cni", "kmod", "nftables")
	}
	provided, conflicts := relations(p.Release, debRivals)
	var provides []string
	for _, other := range provided {
		provides = append(provides, fmt.Sprintf("%s (= %s)", other.name, other.version))
	}
	field("Conflicts", conflicts...)
	field("Replaces", conflicts...)
	field("Provides", provides...)
	field("Section", "admin")
	field("Priority", "optional")
	field("Description", strings.ReplaceAll(summary+"\n"+description(p.Release), "\n", "\n "))
	return text.String()
}

func debChangelog(release *releaseinfo.Release) []byte {
	var packed bytes.Buffer
	// Policy asks for gzip -9. The standard library's bytes depend on Go's version. Writing to memory cannot fail.
	writer, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	fmt.Fprintf(writer, "%s (%s) stable; urgency=medium\n\n  * Kubernetes %s, packed by hyperpack.\n\n -- %s  %s\n",
		name, artefact.FullVersion(release), release.Kubernetes, debMaintainer, release.Created.UTC().Format(time.RFC1123Z))
	writer.Close()
	return packed.Bytes()
}
