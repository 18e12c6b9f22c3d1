package ospackage

import (
	"bytes"
	"io/fs"
	"testing"

	"github.com/erofs/go-erofs"
)

func TestEverythingInTheSysextIsLabelled(t *testing.T) {
	image, err := erofs.Open(bytes.NewReader(written(t, sample(t), "sysext")))
	must(t, err)
	labels := map[string]string{}
	must(t, fs.WalkDir(image, ".", func(name string, _ fs.DirEntry, err error) error {
		must(t, err)
		info, err := fs.Lstat(image, name)
		must(t, err)
		if labels[name] = info.Sys().(*erofs.Stat).Xattrs["security.selinux"]; labels[name] == "" {
			t.Errorf("%s has no label", name)
		}
		return nil
	}))
	for name, want := range map[string]string{
		".": "root_t", "usr": "usr_t", "usr/bin": "bin_t", "usr/bin/hyperkube": "bin_t", "usr/lib": "lib_t", "usr/lib/systemd": "lib_t",
		"usr/lib/systemd/system/kubelet.service": "systemd_unit_file_t", "usr/lib/hyperkube/release.json": "lib_t",
	} {
		if labels[name] != "system_u:object_r:"+want+":s0\x00" {
			t.Errorf("%s is labelled %q, want %s", name, labels[name], want)
		}
	}
}
