package ospackage

import (
	"strings"

	"hyperpack/internal/model/installtree"
)

// selinuxAttribute is where a file system keeps a file's label.
const selinuxAttribute = "security.selinux"

// selinuxTypes holds the types that a policy gives to each folder and all below it, innermost first.
// The units' type is Fedora's; the others are the same in Debian's policy.
var selinuxTypes = []struct{ folder, name string }{
	{installtree.UnitDir, "systemd_unit_file_t"},
	{"usr/bin", "bin_t"},
	{"usr/libexec", "bin_t"},
	{"usr/lib", "lib_t"},
	{"usr", "usr_t"},
}

// selinuxLabel returns the label of a path in the extension, as libselinux stores one. Nothing can
// relabel an extension, and its folders' labels hide those of the host's. The packages need none:
// rpm and dpkg ask the host's policy.
func selinuxLabel(path string) string {
	name := "root_t"
	for _, t := range selinuxTypes {
		if strings.HasPrefix(path+"/", t.folder+"/") {
			name = t.name
			break
		}
	}
	return "system_u:object_r:" + name + ":s0\x00"
}
