package condition

import (
	"cmp"
	"context"

	"hyperpack/internal/node/state"
)

// probeSiteFiles reports what the monitor made of the site's manifests and images.
func probeSiteFiles(_ context.Context, s *Subject) Finding {
	files, err := state.SiteFiles.Read(s.Machine)
	if err != nil {
		return failureOf(err, "run `systemctl restart hyperkube-monitor`")
	} else if len(files) == 0 {
		return Finding{}
	}
	var parts []Part
	for _, file := range files {
		part := Part{Name: file.Path, Form: "your file", Problem: file.Problem, Pending: file.Note}
		if file.Problem != "" {
			part.Remedy = "correct or remove that file"
		} else if !file.Done {
			part.Pending = cmp.Or(file.Note, "about to be taken up")
		}
		parts = append(parts, part)
	}
	return ofParts(parts, passed("%d, and none has a problem", len(parts)))
}
