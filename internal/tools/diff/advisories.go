package diff

import (
	"context"

	"hyperpack/internal/tools/audit"
)

// Advisories is what two releases' audits differ in.
type Advisories struct {
	Database audit.Database `json:"database"`
	// Closed may affect only the old release, and Opened only the new one.
	Closed []audit.Change `json:"closed"`
	Opened []audit.Change `json:"opened"`
	// StillOpen counts those that may affect both.
	StillOpen int `json:"stillOpen"`
}

// CompareAdvisories adds the audits of the two release folders.
func (r *Report) CompareAdvisories(ctx context.Context, options audit.Options, oldDir, newDir string) error {
	var reports []*audit.Report
	for _, options.Dir = range []string{oldDir, newDir} {
		report, err := audit.Release(ctx, options)
		if err != nil {
			return err
		}
		// What was not read would seem to have been closed.
		if len(report.NotAudited) > 0 {
			r.NotCompared = append(r.NotCompared, "advisories, since "+options.Dir+" has no readable copy of "+report.NotAudited[0])
			return nil
		}
		reports = append(reports, report)
	}
	before, after := reports[0], reports[1]
	r.Advisories = &Advisories{Database: after.Database, Closed: before.Closed(after), Opened: after.Closed(before)}
	for i, c := range r.Advisories.Opened {
		r.Advisories.Opened[i].Old, r.Advisories.Opened[i].New = c.New, c.Old
	}
	r.Advisories.StillOpen = len(after.Open()) - len(r.Advisories.Opened)
	if after.Database.Old {
		r.NotCompared = append(r.NotCompared, "advisories after "+after.Database.Date()+", since the database is old")
	}
	return nil
}
