// Package conformance runs Kubernetes' own end-to-end suite against a release, on test nodes: every [Conformance]
// test, and the NetworkPolicy tests. Run it as root with `make conformance`.
package conformance

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
)

// result is one entry of ginkgo's JSON report: a test, or a step of the suite's own set-up.
type result struct {
	ContainerHierarchyTexts    []string
	LeafNodeText, LeafNodeType string
	State                      string
	Failure                    struct{ Message string }
	CapturedGinkgoWriterOutput string
}

func (r result) isTest() bool { return r.LeafNodeType == "It" }

// name is the text by which ginkgo selects the test.
func (r result) name() string {
	if !r.isTest() {
		return strings.TrimSpace(r.LeafNodeType + " " + r.LeafNodeText)
	}
	texts := append(slices.Clone(r.ContainerHierarchyTexts), r.LeafNodeText)
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), " ")
}

// readReport returns what a run attempted. The report also lists each test that was not selected, as skipped with
// no reason; those are left out.
func readReport(report io.Reader) ([]result, error) {
	var suites []struct{ SpecReports []result }
	if err := json.NewDecoder(report).Decode(&suites); err != nil {
		return nil, fmt.Errorf("reading ginkgo's report: %w", err)
	}
	var results []result
	for _, suite := range suites {
		results = append(results, suite.SpecReports...)
	}
	return slices.DeleteFunc(results, func(r result) bool { return r.State == "skipped" && r.Failure.Message == "" }), nil
}

// group is a kind of test that is counted by itself.
type group string

const (
	parallelTests group = "[Conformance], parallel"
	serialTests   group = "[Conformance], serial"
	policyTests   group = "NetworkPolicy"
)

// wantedTests is the pattern of every test that a whole run has.
const wantedTests = `\[Conformance\]|\[sig-network\] Netpol `

func groupOf(name string) group {
	switch {
	case !strings.Contains(name, "[Conformance]"):
		return policyTests
	case strings.Contains(name, "[Serial]"):
		return serialTests
	default:
		return parallelTests
	}
}

// verdict is what became of the tests that were selected.
type verdict struct {
	passed []string
	// failed also has the tests that skipped themselves or never ran, and the suite's own steps that failed.
	failed []result
	// excused has the reason for each test that this machine cannot run.
	excused map[string]string
}

// judge accounts for every selected test: one that is not excused has to have passed.
func judge(selected []string, excused map[string]string, results []result) verdict {
	v := verdict{excused: excused}
	byName := map[string]result{}
	for _, r := range results {
		if r.isTest() {
			byName[r.name()] = r
		} else if r.State != "passed" {
			v.failed = append(v.failed, r)
		}
	}
	for _, name := range selected {
		r, ran := byName[name]
		switch {
		case excused[name] != "":
		case !ran:
			v.failed = append(v.failed, result{LeafNodeText: name, LeafNodeType: "It", State: "not run"})
		case r.State == "passed":
			v.passed = append(v.passed, name)
		default:
			v.failed = append(v.failed, r)
		}
	}
	return v
}

// failedTests returns the names with which to run the failures again.
func (v verdict) failedTests() (names []string) {
	for _, r := range v.failed {
		if r.isTest() {
			names = append(names, r.name())
		}
	}
	return names
}

// String gives the counts, and then names all that did not pass.
func (v verdict) String() string {
	var excused []string
	for name := range v.excused {
		excused = append(excused, name)
	}
	slices.Sort(excused)
	var text strings.Builder
	for _, g := range []group{parallelTests, serialTests, policyTests} {
		fmt.Fprintf(&text, "%s: %d passed, %d failed, %d cannot run here\n",
			g, len(g.among(v.passed)), len(g.among(v.failedTests())), len(g.among(excused)))
	}
	for _, name := range excused {
		fmt.Fprintf(&text, "cannot run: %s: %s\n", name, v.excused[name])
	}
	for _, r := range v.failed {
		fmt.Fprintf(&text, "%s: %s\n", r.State, r.name())
	}
	return text.String()
}

// among returns those of the named tests that are in the group.
func (g group) among(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return groupOf(name) != g })
}
