// Package audit says which of Go's advisories affect each component, program and image of a release.
package audit

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Status is OpenVEX's word for what an advisory means to a product.
type Status string

// The statuses. Only a vendor's statement gives UnderInvestigation.
const (
	NotAffected        Status = "not_affected"
	Fixed              Status = "fixed"
	UnderInvestigation Status = "under_investigation"
	Affected           Status = "affected"
)

// statuses runs from the best to the worst.
var statuses = []Status{NotAffected, Fixed, UnderInvestigation, Affected}

// Open reports whether the fault may be there.
func (s Status) Open() bool { return s == Affected || s == UnderInvestigation }

// The justifications that an audit gives for NotAffected.
const (
	notPresent       = "vulnerable_code_not_present"
	notInExecutePath = "vulnerable_code_not_in_execute_path"
)

// Kind is what a subject is.
type Kind string

// The kinds of subject. A Component is a command of hyperkube; a Program and a Runtime are files.
const (
	Component Kind = "component"
	Program   Kind = "program"
	Runtime   Kind = "runtime"
	Image     Kind = "image"
)

// Precision is the finest thing that was known of a subject.
type Precision string

// The precisions.
const (
	ByModule   Precision = "module"
	ByPackage  Precision = "package"
	ByFunction Precision = "function"
)

// Report is the audit of a release.
type Report struct {
	// Release is its tag, and Version and Kubernetes are as in release.json.
	Release    string `json:"release"`
	Version    string `json:"version"`
	Kubernetes string `json:"kubernetes"`
	Product    string `json:"product,omitempty"`
	// Go is the version that compiled it, in the form v1.26.8.
	Go       string   `json:"go"`
	Database Database `json:"database"`
	// Advisories holds each one that a subject has a finding for, sorted by ID.
	Advisories []Advisory `json:"advisories"`
	Subjects   []Subject  `json:"subjects"`
	// NotAudited names what the release has and its folder does not let one read.
	NotAudited []string `json:"notAudited"`
	Notes      []string `json:"notes"`
}

// Database says what a release was held against.
type Database struct {
	Source   string    `json:"source"`
	Modified time.Time `json:"modified"`
	// Old says that newer advisories are likely to be missing.
	Old bool `json:"old"`
}

// Advisory has the worst status that any subject has.
type Advisory struct {
	ID      string   `json:"id"`
	Aliases []string `json:"aliases"`
	Summary string   `json:"summary"`
	Status  Status   `json:"status"`
}

// Subject is a component, program or image of one platform.
type Subject struct {
	Name      string    `json:"name"`
	Kind      Kind      `json:"kind"`
	Arch      string    `json:"arch"`
	Precision Precision `json:"precision"`
	// Own says that the release builds it: it is no extra image, separate program or part of the runtime.
	Own bool `json:"-"`
	// Products are the package URLs under which scanners know it. A component has none.
	Products []string `json:"products"`
	// Findings has one for each advisory and each linked version of a module that it names.
	Findings []Finding `json:"findings"`
}

// Finding is what an advisory means to a subject, through one module.
type Finding struct {
	ID string `json:"id"`
	// Module is empty for a statement on an advisory that names nothing that is linked.
	Module string `json:"module,omitempty"`
	// Version is empty if it is not known. The standard library's has the form v1.26.8.
	Version string `json:"version,omitempty"`
	// FixedIn is the least later version that has the fix, if there is one.
	FixedIn       string `json:"fixedIn,omitempty"`
	Status        Status `json:"status"`
	Justification string `json:"justification,omitempty"`
	Reason        string `json:"reason"`
	// Stated says that the status is the vendor's word.
	Stated bool `json:"stated,omitempty"`
}

// Worse reports whether f says less in the subject's favour than other does.
func (f Finding) Worse(other Finding) bool { return f.rank() > other.rank() }

func (f Finding) rank() int {
	rank := 2 * slices.Index(statuses, f.Status)
	if f.Justification != notPresent {
		rank++
	}
	return rank
}

// Statuses returns the subject's worst status for each advisory.
func (s Subject) Statuses() map[string]Status {
	worst := map[string]Status{}
	for _, f := range s.Findings {
		worst[f.ID] = worseStatus(worst[f.ID], f.Status)
	}
	return worst
}

func worseStatus(a, b Status) Status {
	return statuses[max(slices.Index(statuses, a), slices.Index(statuses, b))]
}

// Open returns the advisories that may affect anything in the release.
func (r *Report) Open() []Advisory {
	return slices.DeleteFunc(slices.Clone(r.Advisories), func(a Advisory) bool { return !a.Status.Open() })
}

// Advisory returns one of Advisories by its ID.
func (r *Report) Advisory(id string) (Advisory, bool) {
	at, found := slices.BinarySearchFunc(r.Advisories, id, func(a Advisory, id string) int { return cmp.Compare(a.ID, id) })
	if !found {
		return Advisory{}, false
	}
	return r.Advisories[at], true
}

// Gaps says why the release may have advisories that the report lacks.
func (r *Report) Gaps() []string {
	var gaps []string
	if r.Database.Old {
		gaps = append(gaps, fmt.Sprintf("the database is of %s, so it may lack newer advisories; take a newer one, or allow its age with --max-age",
			r.Database.Date()))
	}
	for _, name := range r.NotAudited {
		gaps = append(gaps, name+" is in no file that an audit reads; add the target bin, images or bundle with `hyperpack build --only`")
	}
	return gaps
}

// Date returns the day of the database's last change.
func (d Database) Date() string {
	if d.Modified.IsZero() {
		return "an unknown date"
	}
	return d.Modified.UTC().Format(time.DateOnly)
}

// Change is an advisory that is open in only one of two releases. A status is empty where the release links no
// version that the advisory names.
type Change struct {
	ID      string   `json:"id"`
	Aliases []string `json:"aliases"`
	Summary string   `json:"summary"`
	Old     Status   `json:"old,omitempty"`
	New     Status   `json:"new,omitempty"`
}

// Closed returns the advisories that are open in this release, and not in the next.
func (r *Report) Closed(next *Report) []Change {
	changes := []Change{}
	for _, was := range r.Open() {
		if is, _ := next.Advisory(was.ID); !is.Status.Open() {
			changes = append(changes, Change{was.ID, was.Aliases, was.Summary, was.Status, is.Status})
		}
	}
	return changes
}
