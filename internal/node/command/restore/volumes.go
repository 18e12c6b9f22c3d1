package restore

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/volumecopy"
	"hyperpack/internal/node/state"
)

// Volumes puts back the volumes of these claims, or of all, and leaves the cluster's objects as they are.
func Volumes(ctx context.Context, m *machine.Machine, request Request, claims []string) ([]string, error) {
	node, err := state.Read(m)
	if err == nil {
		err = errors.Join(backup.Supported(node), backup.CheckNoRestore(m))
	}
	if err != nil {
		return nil, err
	}
	b, err := request.Read(ctx, m, backup.Sinks{})
	if err != nil {
		return nil, unchanged(err)
	}
	chosen, err := volumecopy.ForClaims(ctx, m, request.Source, b, claims)
	if err == nil {
		err = request.Confirm(append([]string{describe(b)}, volumeSummary(chosen)...))
	}
	if err != nil {
		return nil, unchanged(err)
	}
	held, err := m.WaitForLock(ctx, volumecopy.RestoreLock)
	if err != nil {
		return nil, unchanged(err)
	}
	defer held.Close()
	if err := volumecopy.Add(m, chosen); err != nil {
		return nil, unchanged(err)
	}
	return putVolumes(ctx, m, request.Source, b)
}

// chooseVolumes returns those that a whole restore puts back. It refuses if this machine has no room for its own.
func (s *seen) chooseVolumes(m *machine.Machine) ([]*state.RestoringVolume, error) {
	all, own := volumecopy.AsSaved(m, s.request.Source, s.backup), int64(0)
	for _, v := range all {
		if v.IfMissing = s.request.KeepVolumes; v.Node == s.plan.Settings.NodeName && (!v.IfMissing || !m.Exists(v.Path)) {
			own += v.Size
		}
	}
	return all, volumecopy.CheckRoom(m, own)
}

func volumeSummary(all []*state.RestoringVolume) []string {
	var claims []string
	for _, v := range all {
		claims = append(claims, v.Claim)
	}
	switch list := strings.Join(claims, ", "); {
	case len(all) == 0:
		return nil
	case all[0].IfMissing:
		return []string{"These volumes come back only where their folder is missing: " + list + "."}
	default:
		return []string{"These VOLUMES GO BACK, and their pods restart. What they hold now is set aside: " + list + "."}
	}
}

// putVolumes returns a line for each volume that must wait for its node.
func putVolumes(ctx context.Context, m *machine.Machine, source backup.Source, b *backup.Manifest) ([]string, error) {
	err := errors.Join(volumecopy.Unpack(ctx, m, source, b), volumecopy.Finish(ctx, m))
	lines, readErr := volumecopy.Pending(m)
	if err = errors.Join(err, readErr); err != nil {
		return lines, fmt.Errorf("not every volume is back: %w", err)
	}
	return lines, nil
}
