package conformance

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const sampleReport = `[{"SpecReports": [
{"LeafNodeType": "SynchronizedBeforeSuite", "State": "passed"},
{"LeafNodeType": "It", "ContainerHierarchyTexts": ["Pods", ""], "LeafNodeText": "start [Conformance]", "State": "passed"},
{"LeafNodeType": "It", "LeafNodeText": "alone [Serial] [Conformance]", "State": "passed"},
{"LeafNodeType": "It", "LeafNodeText": "breaks [Conformance]", "State": "failed", "Failure": {"Message": "no"}},
{"LeafNodeType": "It", "LeafNodeText": "gives up [Conformance]", "State": "skipped", "Failure": {"Message": "one node"}},
{"LeafNodeType": "It", "LeafNodeText": "Netpol passed over", "State": "skipped"},
{"LeafNodeType": "It", "LeafNodeText": "not selected", "State": "skipped"},
{"LeafNodeType": "SynchronizedAfterSuite", "State": "panicked"}
]}]`

func TestEverySelectedTestHasToPassOrBeExcused(t *testing.T) {
	results, err := readReport(strings.NewReader(sampleReport))
	if err != nil {
		t.Fatal(err)
	}
	v := judge([]string{
		"Pods start [Conformance]", "alone [Serial] [Conformance]", "breaks [Conformance]", "gives up [Conformance]",
		"Netpol passed over", "Netpol SCTP",
	}, map[string]string{"Netpol SCTP": "no SCTP"}, results)

	const want = `[Conformance], parallel: 1 passed, 2 failed, 0 cannot run here
[Conformance], serial: 1 passed, 0 failed, 0 cannot run here
NetworkPolicy: 0 passed, 1 failed, 1 cannot run here
cannot run: Netpol SCTP: no SCTP
panicked: SynchronizedAfterSuite
failed: breaks [Conformance]
skipped: gives up [Conformance]
not run: Netpol passed over
`
	if diff := cmp.Diff(want, v.String()); diff != "" {
		t.Errorf("the summary (-want +got):\n%s", diff)
	}
	again := []string{"breaks [Conformance]", "gives up [Conformance]", "Netpol passed over"}
	if diff := cmp.Diff(again, v.failedTests()); diff != "" {
		t.Errorf("the tests to run again (-want +got):\n%s", diff)
	}
}

func TestAReportThatWasCutShortIsAnError(t *testing.T) {
	if _, err := readReport(strings.NewReader(sampleReport[:len(sampleReport)/2])); err == nil {
		t.Error("half of a report was accepted")
	}
}
