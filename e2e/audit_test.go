//go:build e2e

package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	bolt "go.etcd.io/bbolt"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/testkit/registrytest"
	"hyperpack/internal/testkit/vulntest"
	"hyperpack/internal/tools/audit"
	"hyperpack/internal/tools/audit/fix"
	"hyperpack/internal/tools/audit/vulndb"
	"hyperpack/internal/tools/push"
)

// audited is what `hyperpack audit --json` prints.
type audited struct {
	audit.Report
	Fix fix.Plan
}

func auditOf(t testing.TB, dist, db string, more ...string) (result audited) {
	t.Helper()
	must(t, json.Unmarshal([]byte(run(t, hyperpack(t), append([]string{"audit", dist, "--db", db, "--json"}, more...)...)), &result))
	return result
}

func (a audited) statuses(kind audit.Kind, name string) map[string]audit.Status {
	return a.Subjects[slices.IndexFunc(a.Subjects, func(s audit.Subject) bool { return s.Kind == kind && s.Name == name })].Statuses()
}

// trivyCache returns a cache folder in which Trivy's database has these advisories, for every version.
func trivyCache(t *testing.T, entries []vulndb.Entry) string {
	dir := t.TempDir()
	must(t, os.Mkdir(dir+"/db", 0o755))
	must(t, os.WriteFile(dir+"/db/metadata.json", []byte(`{"Version": 2, "NextUpdate": "2999-01-01T00:00:00Z"}`), 0o644))
	db, err := bolt.Open(dir+"/db/trivy.db", 0o644, nil)
	must(t, err)
	defer db.Close()
	must(t, db.Update(func(tx *bolt.Tx) error {
		source, err := tx.CreateBucket([]byte("go::Test"))
		must(t, err)
		details, err := tx.CreateBucket([]byte("vulnerability"))
		must(t, err)
		for _, entry := range entries {
			module, err := source.CreateBucketIfNotExists([]byte(entry.Affected[0].Module.Path))
			must(t, err)
			must(t, module.Put([]byte(entry.Aliases[0]), []byte(`{"VulnerableVersions": ["< 99.0.0"]}`)))
			must(t, details.Put([]byte(entry.Aliases[0]), []byte(`{"Severity": "HIGH"}`)))
		}
		return nil
	}))
	return dir
}

func TestTrivyDropsWhatDoesNotAffect(t *testing.T) {
	t.Parallel()
	testnode.Require(t, "trivy", "cosign")
	const etcd = "go.etcd.io/etcd/server/v3"
	entries := []vulndb.Entry{
		vulntest.Advisory("GO-2026-0001", "k8s.io/kubernetes", "", "k8s.io/kubernetes/pkg/proxy/nftables"),
		vulntest.Advisory("GO-2026-0002", etcd, "3.99.0", etcd+"/etcdserver/api/v3rpc", "watchServer.Watch"),
		vulntest.Advisory("GO-2026-0003", vulndb.Stdlib, "1.99.0", "net/http", "ListenAndNeverServe"),
	}
	private, public := newKey(t)
	vex, cache := filepath.Join(t.TempDir(), "vex.json"), trivyCache(t, entries)
	auditOf(t, dist(t), vulntest.Write(t, t.TempDir(), entries...), "--vex", vex, "--sign-key", private)
	var pushed push.Result
	must(t, json.Unmarshal([]byte(run(t, hyperpack(t), "push", dist(t), "--registry", registrytest.New(t).Host, "--vex", vex, "--json")), &pushed))
	proxy := pushed.Tags[slices.IndexFunc(pushed.Tags, func(tag push.Tag) bool { return strings.Contains(tag.Reference, "/kube-proxy:") })]

	for _, test := range []struct {
		args []string
		want string
	}{
		{[]string{"image", "--image-src=remote", proxy.Reference}, "CVE-2026-0001 CVE-2026-0002 CVE-2026-0003"},
		{[]string{"image", "--image-src=remote", proxy.Reference, "--vex", vex}, "CVE-2026-0001"},
		{[]string{"rootfs", hyperkubeIn(dist(t)), "--vex", vex}, "CVE-2026-0001 CVE-2026-0002"},
	} {
		var report struct {
			Results []struct {
				Vulnerabilities []struct{ VulnerabilityID string }
			}
		}
		// With these Trivy reaches nothing but the registry.
		must(t, json.Unmarshal([]byte(run(t, "env", slices.Concat([]string{"HOME=" + t.TempDir(), "trivy"}, test.args, []string{
			"--cache-dir", cache, "--skip-db-update", "--skip-java-db-update", "--skip-version-check", "--disable-telemetry",
			"--skip-vex-repo-update", "--offline-scan", "--scanners=vuln", "--pkg-types=library", "--format=json",
		})...)), &report))
		var ids []string
		for _, result := range report.Results {
			for _, found := range result.Vulnerabilities {
				ids = append(ids, found.VulnerabilityID)
			}
		}
		if diff := cmp.Diff(test.want, strings.Join(slices.Compact(slices.Sorted(slices.Values(ids))), " ")); diff != "" {
			t.Errorf("trivy %v: %s", test.args, diff)
		}
	}

	t.Run("grype's name for the binary is among the products", func(t *testing.T) {
		var scanned struct {
			Source struct{ Name, Version string }
		}
		must(t, json.Unmarshal([]byte(offline(t, "syft", "scan", "file:"+filepath.Join(dist(t), "bin/linux", runtime.GOARCH, "pause"), "--output=syft-json")), &scanned))
		wantText(t, "the document", run(t, "cat", vex), "pkg:generic/"+scanned.Source.Name+"@"+strings.Replace(scanned.Source.Version, ":", "%3A", 1))
	})
	t.Run("cosign accepts the attestation", func(t *testing.T) {
		offline(t, "cosign", "verify-blob-attestation", "--key", public, "--type", "openvex", "--insecure-ignore-tlog",
			"--bundle", referrerOf(t, pushed, proxy, vex), "--digestAlg", "sha256", "--digest", proxy.Digest.Encoded())
	})
}

// referrerOf has crane fetch what push attached to an image for a file, and returns the copy's path.
func referrerOf(t *testing.T, pushed push.Result, tag push.Tag, file string) string {
	at := slices.IndexFunc(pushed.Referrers, func(r push.Referrer) bool { return r.File == file && strings.HasSuffix(r.Subject, tag.Digest.String()) })
	if at < 0 {
		t.Fatalf("%s is not among %v", file, pushed.Referrers)
	}
	repository, _, _ := strings.Cut(pushed.Referrers[at].Subject, "@")
	var manifest struct{ Layers []struct{ Digest string } }
	must(t, json.Unmarshal([]byte(run(t, "crane", "manifest", repository+"@"+pushed.Referrers[at].Digest.String())), &manifest))
	fetched := filepath.Join(t.TempDir(), "bundle.json")
	must(t, os.WriteFile(fetched, []byte(run(t, "crane", "blob", repository+"@"+manifest.Layers[0].Digest)), 0o644))
	return fetched
}
