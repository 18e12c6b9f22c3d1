package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"hyperpack/internal/node/machine"
)

// draft is a backup on its way into a file.
type draft struct {
	*Manifest
	m *machine.Machine
	// file is where it is written, under a name that no backup has.
	file       string
	recipients string
	snapshot   *os.File
	source     VolumeSource
	groups     [][]Volume
	// changed lists the claims whose files changed while they were copied.
	changed []string
}

// survey finds the volumes to copy, if all of them fit.
func (d *draft) survey(ctx context.Context) {
	d.groups, d.LeftOut = d.source.Survey(ctx, d.m, &d.Node)
	size := d.Snapshot.Size
	for _, v := range slices.Concat(d.groups...) {
		size += v.Size
	}
	if err := CheckRoom(d.m, &d.Node, path.Dir(d.file), size); err != nil && len(d.groups) > 0 {
		d.leaveAllOut(err)
	}
}

func (d *draft) leaveAllOut(why error) {
	why = fmt.Errorf("%w; name a larger disk in KUBE_BACKUP_DIR, or lower KUBE_BACKUP_KEEP", why)
	d.LeftOut, d.groups = append(d.LeftOut, LeftOut(slices.Concat(d.groups...), why)), nil
}

// groupError is the failure of one node's stream.
type groupError struct {
	error
	index int
}

// write leaves a file that has been read back. A stream that is encrypted cannot be cut back, so after a volume
// has failed it begins again without that one.
func (d *draft) write(ctx context.Context) error {
	for {
		var failed groupError
		switch err := d.writeOnce(ctx); {
		case err == nil || ctx.Err() != nil:
			return err
		case errors.As(err, &failed):
			d.LeftOut = append(d.LeftOut, LeftOut(d.groups[failed.index], failed))
			d.groups = slices.Delete(d.groups, failed.index, failed.index+1)
		case len(d.groups) > 0 && slices.ContainsFunc([]error{errNoRoom, syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG},
			func(full error) bool { return errors.Is(err, full) }):
			d.leaveAllOut(err)
		default:
			return err
		}
	}
}

func (d *draft) writeOnce(ctx context.Context) error {
	d.Format, d.Volumes, d.changed = clusterFormat, slices.Concat(d.groups...), nil
	if len(d.Volumes) > 0 {
		d.Format = volumesFormat
	}
	file, err := createAfresh(d.m, d.file)
	if err != nil {
		return err
	}
	defer file.Close()
	var key Identities
	if d.recipients == "" {
		err = d.encodeAll(ctx, file)
	} else {
		var encrypted io.WriteCloser
		if encrypted, key, err = encrypt(file, d.recipients, d.clusterID()); err == nil {
			err = errors.Join(d.encodeAll(ctx, encrypted), encrypted.Close())
		}
	}
	if err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	// Otherwise the kernel would answer from its cache. It is only advice, and may be refused.
	_ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
	if err := file.Close(); err != nil {
		return err
	}
	return d.readBack(ctx, key)
}

func (d *draft) encodeAll(ctx context.Context, to io.Writer) error {
	out := &roomWriter{to: to, check: func(size int64) error { return CheckRoom(d.m, &d.Node, path.Dir(d.file), size) }}
	if err := d.encode(to, interruptible{ctx, io.NewSectionReader(d.snapshot, 0, d.Snapshot.Size)}); err != nil {
		return err
	}
	for i, group := range d.groups {
		changed, err := copyGroup(ctx, d.source, group, out)
		if out.err != nil {
			return out.err
		} else if err != nil {
			return groupError{err, i}
		}
		d.changed = append(d.changed, changed...)
	}
	return endArchive(to)
}

// readBack checks the file as a restore would.
func (d *draft) readBack(ctx context.Context, key Identities) error {
	read, err := Source{File: d.file, Identities: key}.Read(ctx, d.m, Sinks{})
	if err == nil && read.Snapshot != d.Snapshot {
		err = errors.New("it is another backup")
	}
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("the backup did not read back as it was written, so check its disk: %w", err)
	}
	return err
}
