package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"hyperpack/internal/lib/suggest"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/spec"
)

const maxStatements = 4 << 20

// Statement is what a vendor says of an advisory, in place of what an audit finds.
type Statement struct {
	// Advisory is an ID or an alias.
	Advisory string `yaml:"advisory"`
	// In names components, programs and images. Without it the statement is of the whole release.
	In            []string `yaml:"in"`
	Status        Status   `yaml:"status"`
	Justification string   `yaml:"justification"`
	Reason        string   `yaml:"reason"`
}

// justifications are OpenVEX's.
var justifications = []string{
	"component_not_present", notPresent, notInExecutePath,
	"vulnerable_code_cannot_be_controlled_by_adversary", "inline_mitigations_already_exist",
}

// ReadStatements reads a YAML file that lists statements.
func ReadStatements(file string) ([]Statement, error) {
	text, err := spec.ReadText(file, maxStatements)
	if err != nil {
		return nil, err
	}
	statements, err := parseStatements([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return statements, nil
}

func parseStatements(data []byte) (all []Statement, _ error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	for {
		var statements []Statement
		if err := decoder.Decode(&statements); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, fmt.Errorf("%w; write a list, each with advisory, status and reason, and perhaps in and justification", spec.SyntaxError(data, err))
		}
		for _, s := range statements {
			if err := s.check(); err != nil {
				return nil, fmt.Errorf("statement %d: %w", len(all)+1, err)
			}
			all = append(all, s)
		}
	}
}

func (s *Statement) check() (err error) {
	if s.Advisory, err = spec.ParseAdvisoryID(s.Advisory); err != nil {
		return err
	}
	s.Status, s.Justification = Status(strings.ToLower(string(s.Status))), strings.ToLower(s.Justification)
	switch s.Reason = strings.TrimSpace(s.Reason); {
	case !slices.Contains(statuses, s.Status):
		return fmt.Errorf("the status %q is not one of %v", s.Status, statuses)
	case s.Reason == "":
		return fmt.Errorf("it gives no reason; say why %s is %s, for your customers to read", s.Advisory, s.Status)
	case s.In != nil && len(s.In) == 0:
		return errors.New("its list in is empty; name components, programs or images there, or leave the key out")
	case s.Justification != "" && s.Status != NotAffected:
		return fmt.Errorf("only the status %s has a justification", NotAffected)
	case s.Justification != "" && !slices.Contains(justifications, s.Justification):
		return fmt.Errorf("unknown justification %q; %s", s.Justification, suggest.Hint(s.Justification, justifications))
	}
	return nil
}

func checkNames(statements []Statement, subjects []subject) error {
	known := map[string]bool{}
	for _, s := range subjects {
		known[s.name] = true
	}
	for _, s := range statements {
		for _, name := range s.In {
			if !known[name] {
				return fmt.Errorf("the statement on %s names %q, which is no component, program or image of this release; %s",
					s.Advisory, name, suggest.Hint(name, slices.Sorted(maps.Keys(known))))
			}
		}
	}
	return nil
}

func (s Statement) covers(of subject, u *unit) bool {
	return len(s.In) == 0 || slices.ContainsFunc(s.In, func(name string) bool { return name == of.name || name == u.name || name == u.file })
}

// stated returns the worst of the statements on a unit.
func (a *auditor) stated(names []string, of subject, u *unit) (worst Finding) {
	for _, s := range a.Statements {
		f := Finding{Status: s.Status, Justification: s.Justification, Reason: s.Reason, Stated: true}
		if slices.Contains(names, s.Advisory) && s.covers(of, u) && (!worst.Stated || f.Worse(worst)) {
			worst = f
		}
	}
	return worst
}

// restate puts the vendor's word in the place of a finding, unless both say that the fault is not there.
func (a *auditor) restate(f Finding, of subject, u *unit) Finding {
	if s := a.stated(a.entries[f.ID].Names(), of, u); s.Stated && (s.Status.Open() || f.Status.Open()) {
		f.Status, f.Justification, f.Reason, f.Stated = s.Status, s.Justification, s.Reason, true
	}
	return f
}

// addUnmatched adds what patches and statements say of advisories that have no finding. Go's database may not have
// them yet, or they are Debian's, and a scanner reports them all the same.
func (a *auditor) addUnmatched(subjects []subject, judged []Subject) (notes []string) {
	unmatched := map[string]bool{}
	for _, s := range a.Statements {
		unmatched[s.Advisory] = true
	}
	for _, p := range a.release.Patches {
		for _, id := range p.Fixes {
			unmatched[id] = true
		}
		if len(p.Fixes) > 0 && len(p.Files) == 0 {
			notes = append(notes, "The patch "+p.Name+" was passed over, so it fixes nothing.")
		}
	}
	for _, entry := range a.entries {
		maps.DeleteFunc(unmatched, func(id string, _ bool) bool { return slices.Contains(entry.Names(), id) })
	}
	ids := slices.Sorted(maps.Keys(unmatched))
	for _, id := range ids {
		for i, s := range subjects {
			judged[i].Findings = append(judged[i].Findings, a.unmatchedFindings(id, s)...)
		}
	}
	if len(ids) > 0 {
		notes = append(notes, "The database has these for no linked version, so check their spelling: "+strings.Join(ids, ", ")+".")
	}
	return notes
}

func (a *auditor) unmatchedFindings(id string, s subject) (findings []Finding) {
	names := []string{id}
	// With no module a finding is of the whole subject, so the statement must be too.
	if len(s.units) == 0 {
		s.units = []*unit{{}}
	}
	var whole Finding
	uncovered := false
	for _, u := range s.units {
		f := a.stated(names, s, u)
		if uncovered = uncovered || !f.Stated; f.Stated && (!whole.Stated || f.Worse(whole)) {
			whole = f
		}
	}
	if whole.ID = id; whole.Stated && (!uncovered || whole.Status.Open()) {
		return []Finding{whole}
	}
	at := slices.IndexFunc(s.units, func(u *unit) bool { return u.file == compile.Hyperkube && u.patched })
	if at < 0 {
		return nil
	}
	for _, m := range s.units[at].modules {
		edited := m.path == KubernetesModule
		for _, p := range a.release.Patches {
			edited = edited || fixes(p, names) && slices.Contains(p.Modules, m.importedAs)
		}
		if reason := a.patchesFor(names, s.units[at], ""); edited && reason != "" && m.filedAs == m.path {
			findings = append(findings, Finding{ID: id, Module: m.path, Version: m.version, Status: Fixed, Reason: reason})
		}
	}
	return findings
}
