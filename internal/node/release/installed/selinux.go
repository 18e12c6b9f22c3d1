package installed

import (
	"bytes"
	"errors"
	"fmt"
	"path"

	"golang.org/x/sys/unix"

	"hyperpack/internal/model/installtree"
)

// selinuxAttribute is where a file system keeps a file's label. Only root may set it, so tests name another.
var selinuxAttribute = "security.selinux"

// labelAsProgram gives a slot's binary the SELinux label of /usr/bin. It has inherited a library's, from
// which systemd starts no unconfined service. The folder's label needs neither the policy's tools nor a
// running system, and where there is none, there is no SELinux.
func (s *Store) labelAsProgram(name string) error {
	label, err := s.label(path.Dir(installtree.Binary))
	if err != nil {
		return nil //nolint:nilerr // No such folder, no label, or a file system that has none.
	}
	if has, _ := s.label(name); bytes.Equal(has, label) {
		return nil
	}
	return s.change(func() error {
		file, err := s.root.Open(name)
		if err != nil {
			return err
		}
		if err = unix.Fsetxattr(int(file.Fd()), selinuxAttribute, label, 0); err != nil {
			err = fmt.Errorf("giving %s the SELinux label %s: %w; run this as an unconfined root",
				s.hostPath(name), bytes.TrimRight(label, "\x00"), err)
		}
		return errors.Join(err, file.Sync(), file.Close())
	})
}

func (s *Store) label(name string) ([]byte, error) {
	file, err := s.root.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	label := make([]byte, 4096)
	size, err := unix.Fgetxattr(int(file.Fd()), selinuxAttribute, label)
	return label[:max(size, 0)], err
}
