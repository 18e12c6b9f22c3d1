package installed

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestTheBinaryGetsTheLabelOfUsrBin(t *testing.T) {
	const label = "system_u:object_r:bin_t:s0\x00"
	defer func(attribute string) { selinuxAttribute = attribute }(selinuxAttribute)
	selinuxAttribute = "user.selinux"
	root := t.TempDir()
	s := open(t, root)
	must(t, install(t, s, bundleOf(t, older), (*Store).Commit))
	if got, err := s.label("usr/bin/hyperkube"); err == nil {
		t.Errorf("with no SELinux the binary is labelled %q", got)
	}
	if err := unix.Setxattr(root+"/usr/bin", selinuxAttribute, []byte(label), 0); errors.Is(err, unix.ENOTSUP) && os.Getenv("CI") == "" {
		t.Skip("the temporary folder has no extended attributes")
	} else {
		must(t, err)
	}
	wantLabel := func(after string) {
		t.Helper()
		if got, err := s.label("usr/bin/hyperkube"); string(got) != label {
			t.Errorf("after %s the binary is labelled %q: %v", after, got, err)
		}
	}
	must(t, install(t, s, bundleOf(t, newer), (*Store).Commit))
	wantLabel("an upgrade")
	must(t, errors.Join(s.StagePrevious(), s.Switch(), s.Commit()))
	wantLabel("a rollback to a release that had none")
}
