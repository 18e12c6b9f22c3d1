// Package openvex writes an audit as an OpenVEX document, and as an attestation of its images.
package openvex

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"hyperpack/internal/tools/audit"
	"hyperpack/internal/tools/audit/vulndb"
)

// Document is OpenVEX 0.2.0.
type Document struct {
	Context    string      `json:"@context"`
	ID         string      `json:"@id"`
	Author     string      `json:"author"`
	Timestamp  time.Time   `json:"timestamp"`
	Version    int         `json:"version"`
	Tooling    string      `json:"tooling"`
	Statements []Statement `json:"statements"`
}

// Statement says one thing about one advisory, of some products.
type Statement struct {
	Vulnerability Vulnerability `json:"vulnerability"`
	Products      []Component   `json:"products"`
	Status        audit.Status  `json:"status"`
	Justification string        `json:"justification,omitempty"`
	Impact        string        `json:"impact_statement,omitempty"`
	Action        string        `json:"action_statement,omitempty"`
	Notes         string        `json:"status_notes,omitempty"`
}

// Vulnerability is an advisory. Scanners mostly know it by an alias.
type Vulnerability struct {
	Name        string   `json:"name"`
	Description string   `json:"description,omitempty"`
	Aliases     []string `json:"aliases,omitempty"`
}

// Component is a product, or a module in it, by its package URL.
type Component struct {
	ID            string      `json:"@id"`
	Subcomponents []Component `json:"subcomponents,omitempty"`
}

// claim is what a scanner looks up: an advisory's ID or alias, for a module in a product.
type claim struct{ advisory, product, module string }

// New returns the document of a report.
func New(report *audit.Report, author string, now time.Time) (*Document, error) {
	// Subjects may share a name, as an index's platforms and a module's programs do. It gets the worst of them.
	worst, open := map[claim]audit.Finding{}, map[claim]bool{}
	for _, s := range report.Subjects {
		for _, f := range s.Findings {
			advisory, _ := report.Advisory(f.ID)
			for _, product := range s.Products {
				c := claim{f.ID, product, moduleURL(f)}
				if other, seen := worst[c]; !seen || f.Worse(other) {
					worst[c] = f
				}
				for _, name := range append([]string{f.ID}, advisory.Aliases...) {
					if f.Status.Open() {
						// Scanners also look for a module as a product of its own, whichever program links it.
						open[claim{name, product, c.module}], open[claim{name, c.module, ""}] = true, true
					}
				}
			}
		}
	}
	d := &Document{
		Context: PredicateType + "/v0.2.0", Author: author, Timestamp: now.UTC().Truncate(time.Second), Version: 1,
		Tooling: "hyperpack audit, with Go's vulnerability database of " + report.Database.Date(), Statements: []Statement{},
	}
	places := map[string]int{}
	for _, c := range slices.SortedFunc(maps.Keys(worst), func(a, b claim) int {
		return cmp.Or(cmp.Compare(a.advisory, b.advisory), cmp.Compare(a.product, b.product), cmp.Compare(a.module, b.module))
	}) {
		f := worst[c]
		advisory, _ := report.Advisory(f.ID)
		// Two advisories may share an alias, and one must not clear the other.
		contradicted := func(name string) bool {
			return !f.Status.Open() && (open[claim{name, c.product, c.module}] || open[claim{name, c.product, ""}])
		}
		if contradicted(f.ID) {
			continue
		}
		s := newStatement(f, Vulnerability{f.ID, advisory.Summary, slices.DeleteFunc(slices.Clone(advisory.Aliases), contradicted)})
		key := fmt.Sprintf("%q", s)
		if _, seen := places[key]; !seen {
			places[key], d.Statements = len(d.Statements), append(d.Statements, s)
		}
		d.Statements[places[key]].add(c.product, f)
	}
	content, err := json.Marshal(d)
	d.ID = fmt.Sprintf("urn:hyperpack:vex:%x", sha256.Sum256(content))
	return d, err
}

func moduleURL(f audit.Finding) string {
	if f.Module == "" {
		return ""
	}
	return audit.ModuleURL(f.Module, f.Version)
}

func newStatement(f audit.Finding, about Vulnerability) Statement {
	s := Statement{Vulnerability: about, Status: f.Status, Justification: f.Justification}
	switch {
	case f.Status == audit.NotAffected:
		s.Impact = f.Reason
	case f.Status != audit.Affected:
		s.Notes = f.Reason
	case f.Stated:
		s.Action = f.Reason
	case f.Version == "":
		s.Action = "The version of " + f.Module + " is not known. Check whether it has the fix."
	case f.FixedIn == "":
		s.Action = "No version of " + f.Module + " has a fix yet. See the advisory for mitigations."
	case f.Module == vulndb.Stdlib:
		s.Action = "Update to a release that is built with Go " + f.FixedIn[1:] + " or later."
	default:
		s.Action = "Update to a release that has " + f.Module + " " + f.FixedIn + " or later."
	}
	return s
}

// add takes products in order, so the same one comes again only at once.
func (s *Statement) add(product string, f audit.Finding) {
	if len(s.Products) == 0 || s.Products[len(s.Products)-1].ID != product {
		s.Products = append(s.Products, Component{ID: product})
	}
	if f.Module == "" {
		return
	}
	last := &s.Products[len(s.Products)-1]
	last.Subcomponents = append(last.Subcomponents, Component{ID: moduleURL(f)})
	// Trivy writes Go's version with a v, and syft and our SBOMs without.
	if bare, ok := strings.CutPrefix(f.Version, "v"); ok && f.Module == vulndb.Stdlib {
		last.Subcomponents = append(last.Subcomponents, Component{ID: audit.ModuleURL(f.Module, bare)})
	}
}
