package condition

import (
	"context"
	"strings"

	"hyperpack/internal/node/mounts"
	"hyperpack/internal/node/state"
)

// probeMounts goes by the record alone, since the kube-env and the node's state may be on the mount that is missing.
func probeMounts(_ context.Context, s *Subject) Finding {
	folders, err := state.MountsFile.Read(s.Machine)
	if err == nil {
		err = mounts.Check(s.Machine, state.MountsFile, folders...)
	}
	if err != nil {
		return failureOf(err, configure)
	}
	if err := mounts.CheckPlanned(s.Machine, folders...); err != nil {
		detail, _ := causeAndRemedy(err)
		return warning(detail, "stop the node, move the folder onto that mount, and reboot; or take the mount out of /etc/fstab")
	}
	if folder, covered := mounts.Covered(s.Machine, folders...); covered {
		return warning(folder.Mount+" has been mounted over "+folder.Path+" since set-up ran",
			"unmount it; or, if you have copied the folder onto it, reboot with it mounted")
	}
	var points []string
	for _, folder := range folders {
		if folder.Mount != "" {
			points = state.Union(points, folder.Mount)
		}
	}
	if len(points) == 0 {
		return Finding{}
	}
	return passed("at boot the node waits for %s", strings.Join(points, ", "))
}
