package debiantest

import "slices"

// RuntimePackages returns stand-ins for the packages of the bundled runtime, with this program as runc.
func RuntimePackages(runc string) []Package {
	const lib = "./usr/lib/x86_64-linux-gnu/"
	packages := append(BasePackages(),
		Package{Name: "runc", Version: "1.1.15-1", Files: []File{Regular("./usr/sbin/runc", runc)}},
		Package{
			Name: "runc", Version: "1.3.6-1", Pocket: Testing, Fields: "Depends: libc6, libseccomp2\n",
			Files: []File{Regular("./usr/sbin/runc", runc)},
		},
		Package{Name: "libseccomp2", Pocket: Testing, Files: []File{Regular(lib+"libseccomp.so.2", Program("libc.so.6"))}},
		Package{Name: "libc6", Version: "2.43-1", Pocket: Testing, Files: []File{
			Regular("./usr"+Loader, "/etc/ld.so.cache\x00/etc/ld.so.preload\x00/lib/\x00/usr/lib/\x00"), Regular(lib+"libc.so.6", "library"),
		}},
		Package{Name: "libxtables12", Fields: "Depends: libmnl0\n", Files: []File{
			Regular(lib+"libxtables.so.12.7.0", Program("libmnl.so.0", "libc.so.6")), Symlink(lib+"libxtables.so.12", "libxtables.so.12.7.0"),
		}},
		Package{Name: "libmnl0", Files: []File{Regular(lib+"libmnl.so.0", Program("libc.so.6"))}},
	)
	for i := range packages {
		p := &packages[i]
		p.Files = append(slices.Clone(p.Files), Regular("./usr/share/doc/"+p.Name+"/copyright", "See /usr/share/common-licenses/GPL-2.\n"))
		switch p.Name {
		case "base-files":
			p.Files = append(p.Files, Regular("./usr/share/common-licenses/GPL-2", "terms\n"))
		case "iptables":
			p.Fields += "Pre-Depends: libxtables12\n"
			p.Files = append(p.Files, Regular(lib+"xtables/libxt_NAT.so", Program("libxtables.so.12")),
				Symlink(lib+"xtables/libxt_DNAT.so", "libxt_NAT.so"), Regular(lib+"xtables/libebt_arp.so", Program()))
		}
	}
	return packages
}
