//go:build e2e

package conformance

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"hyperpack/e2e/testnode"
)

// The files of a report folder, beside one folder for each cluster.
const (
	summaryFile  = "summary.txt"
	failedFile   = "failed.txt"
	failuresFile = "failures.log"
)

func TestLongConformance(t *testing.T) {
	dist, reports := os.Getenv("HYPERPACK_DIST"), os.Getenv("CONFORMANCE_REPORTS")
	if dist == "" || reports == "" {
		t.Skip("run this test with `make conformance`")
	}
	// A run that was asked for fails, and does not skip, for want of root or a program.
	t.Setenv("CI", "true")
	testnode.Require(t, "go", "tar", "mmdebstrap")
	processes, err := strconv.Atoi(cmp.Or(os.Getenv("PROCS"), "8"))
	if err != nil || processes < 1 {
		t.Fatalf("PROCS is %q; give the number of tests to run at once", os.Getenv("PROCS"))
	}
	tested := subjectIn(t, dist)

	s := buildSuite(t, tested.release.Kubernetes)
	selected := choose(t, s.tests(t), reports)
	excused := excuses(t, tested, selected)
	runnable := slices.DeleteFunc(slices.Clone(selected), func(name string) bool { return excused[name] != "" })
	images := newMirror(t, s.images(t))
	folder := newRunFolder(t, reports)

	// A serial test needs a cluster to itself and mostly waits, so those run on a second one meanwhile.
	var (
		lanes   sync.WaitGroup
		mutex   sync.Mutex
		results []result
	)
	lane := func(name string, tests []string, processes int) {
		if len(tests) == 0 {
			return
		}
		lanes.Go(func() {
			t.Run(name, func(t *testing.T) {
				c := tested.startCluster(t, images)
				ran := s.runOn(t, c.master, tests, processes, filepath.Join(folder, name))
				mutex.Lock()
				defer mutex.Unlock()
				results = append(results, ran...)
				if t.Failed() {
					c.keepJournals(t, filepath.Join(folder, name))
				}
			})
		})
	}
	lane("parallel", slices.Concat(parallelTests.among(runnable), policyTests.among(runnable)), processes)
	lane("serial", serialTests.among(runnable), 1)
	lanes.Wait()

	v := judge(selected, excused, results)
	keep(t, v, folder, reports)
	fmt.Printf("\nKubernetes %s on containerd %s\n%sThe reports are in %s\n\n",
		tested.release.Kubernetes, tested.containerd, v, folder)
	if len(v.failed) > 0 {
		t.Errorf("%d did not pass; `make conformance RERUN=1` runs them again", len(v.failed))
	}
}

// choose narrows the tests to those that match FOCUS, and with RERUN to those that the last run did not pass.
func choose(t *testing.T, names []string, reports string) []string {
	focus, err := regexp.Compile(os.Getenv("FOCUS"))
	if err != nil {
		t.Fatalf("FOCUS is a regular expression for the tests' names: %v", err)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !focus.MatchString(name) })
	if os.Getenv("RERUN") != "" {
		text, err := os.ReadFile(filepath.Join(reports, failedFile))
		if err != nil {
			t.Fatalf("RERUN needs an earlier run: %v", err)
		}
		failed := strings.Split(string(text), "\n")
		names = slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(failed, name) })
	}
	if len(names) == 0 {
		t.Fatalf("no test is left by FOCUS=%q and RERUN=%q", focus, os.Getenv("RERUN"))
	}
	return names
}

// newRunFolder numbers the runs, so that a rerun does not replace the report of the whole.
func newRunFolder(t *testing.T, reports string) string {
	must(t, os.MkdirAll(reports, 0o755))
	for number := 1; ; number++ {
		folder := filepath.Join(reports, fmt.Sprint("run-", number))
		if err := os.Mkdir(folder, 0o755); !os.IsExist(err) {
			must(t, err)
			return folder
		}
	}
}

func keep(t *testing.T, v verdict, folder, reports string) {
	var failures []byte
	for _, r := range v.failed {
		failures = fmt.Appendf(failures, "=== %s: %s\n%s\n\n%s\n",
			r.State, r.name(), r.Failure.Message, r.CapturedGinkgoWriterOutput)
	}
	must(t, os.WriteFile(filepath.Join(folder, summaryFile), []byte(v.String()), 0o644))
	must(t, os.WriteFile(filepath.Join(folder, failuresFile), failures, 0o644))
	must(t, os.WriteFile(filepath.Join(reports, failedFile), []byte(strings.Join(v.failedTests(), "\n")), 0o644))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
