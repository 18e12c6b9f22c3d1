package state

import "time"

// SiteFiles lists the operator's files, sorted. It is gone after a boot, so each file is then applied again.
var SiteFiles = Record[[]SiteFile]{Path: RunDir + "/site.json", Format: 1}

// SiteRetryFile changes when set-up has applied the add-ons, which a file that failed may have been waiting for.
const SiteRetryFile = RunDir + "/site.retry"

// SiteFile is how one of the operator's files stands.
type SiteFile struct {
	Path string `json:"path"`
	// Problem is "" for a file that was applied, and for one that is still waiting.
	Problem string `json:"problem,omitempty"`
	Done    bool   `json:"done,omitempty"`
	// Note says why a file with no problem is not in force.
	Note string `json:"note,omitempty"`

	// Version tells one content from another, and is "" for a manifest that was removed. Next is when to try it, after a Pause.
	Version string        `json:"version"`
	Next    time.Time     `json:"next"`
	Pause   time.Duration `json:"pause"`
}
