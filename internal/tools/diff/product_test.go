package diff_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/tools/diff"
)

func TestTheProductsPartsAreComparedAndNotShown(t *testing.T) {
	write := func(version, secret string, order ...string) string {
		release := releaseinfo.Release{
			Format: 1, Tag: "v1", Product: &releaseinfo.Product{Name: "shop", Version: version}, KubeEnv: map[string]string{"A": secret, "B": "same"},
			NodeFiles: []releaseinfo.NodeFile{{Path: "/etc/kubernetes/audit.yaml", Content: []byte(secret)}},
		}
		for _, name := range order {
			sum := strings.Repeat("a", 64)
			release.Charts = append(release.Charts, releaseinfo.Chart{Name: name, Namespace: name, SHA256: sum, ValuesSHA256: sum})
		}
		dir := t.TempDir()
		encoded, err := release.Encode()
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, releaseinfo.FileName), encoded, 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
		return dir
	}
	report, err := diff.Compare(write("1", "hunter2", "a", "b"), write("2", "hunter3", "b", "a"))
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, change := range append(report.Versions, report.Charts...) {
		names = append(names, change.Name)
	}
	const want = "file /etc/kubernetes/audit.yaml, kube-env default A, product, (order)"
	if strings.Join(names, ", ") != want || strings.Contains(fmt.Sprint(report), "hunter") {
		t.Errorf("got %+v", report)
	}
}
