package openvex

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/tools/audit"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func finding(id, module string, status audit.Status) audit.Finding {
	return audit.Finding{ID: id, Module: module, Version: "v1.0.0", FixedIn: "v1.1.0", Status: status, Reason: "Why."}
}

func subject(products string, findings ...audit.Finding) audit.Subject {
	return audit.Subject{Products: strings.Fields(products), Findings: findings}
}

func TestNoStatementClearsWhatIsAffected(t *testing.T) {
	report := &audit.Report{
		Advisories: []audit.Advisory{{ID: "GO-1", Aliases: []string{"CVE-1"}}, {ID: "GO-2", Aliases: []string{"CVE-1", "CVE-2"}}, {ID: "GO-3"}},
		Subjects: []audit.Subject{
			subject("amd64 index", finding("GO-1", "stdlib", audit.Affected), finding("GO-2", "stdlib", audit.NotAffected)),
			subject("arm64 index", finding("GO-1", "stdlib", audit.Fixed), finding("GO-3", "a.test/Base", audit.Affected)),
			// This program's main module is one that the other links.
			subject("file pkg:golang/a.test/base@v1.0.0", finding("GO-3", "a.test/Base", audit.NotAffected)),
		},
	}
	var got []string
	for _, s := range must(New(report, "Acme", time.Now())).Statements {
		line := fmt.Sprint(s.Vulnerability.Name, s.Vulnerability.Aliases, " ", s.Status)
		for _, product := range s.Products {
			line += " " + product.ID
		}
		got = append(got, fmt.Sprintf("%s: %v %s%s%s", line, s.Products[0].Subcomponents, s.Impact, s.Action, s.Notes))
	}
	const stdlib, base = "[{pkg:golang/stdlib@v1.0.0 []} {pkg:golang/stdlib@1.0.0 []}] ", "[{pkg:golang/a.test/base@v1.0.0 []}] "
	if diff := cmp.Diff([]string{
		"GO-1[CVE-1] affected amd64 index: " + stdlib + "Update to a release that is built with Go 1.1.0 or later.",
		"GO-1[CVE-1] fixed arm64: " + stdlib + "Why.",
		"GO-2[CVE-2] not_affected amd64 index: " + stdlib + "Why.",
		"GO-3[] affected arm64 index: " + base + "Update to a release that has a.test/Base v1.1.0 or later.",
		"GO-3[] not_affected file: " + base + "Why.",
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestASignatureStaysWithItsDocument(t *testing.T) {
	digest, file := "sha256:"+strings.Repeat("a", 64), t.TempDir()+"/vex.json"
	report := &audit.Report{Subjects: []audit.Subject{subject("pkg:oci/etcd@"+strings.Replace(digest, ":", "%3A", 1), finding("GO-1", "m", audit.Fixed))}}
	key, document := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), must(New(report, "A <&> B", time.Now()))
	must(0, document.Write(file, key))
	text := must(os.ReadFile(file))
	must(0, checksums.Verify(&key.PublicKey, text, must(os.ReadFile(file+SignatureSuffix))))
	if a := must(ReadAttestation(file)); !a.SignedBy(&key.PublicKey) || a.Subjects[digest] != "etcd" {
		t.Errorf("got %+v", a)
	}
	must(0, os.WriteFile(file, []byte(strings.Replace(string(text), "fixed", "affected", 1)), 0o644))
	if _, err := ReadAttestation(file); err == nil {
		t.Error("an edited document kept its signature")
	}
	must(0, document.Write(file, nil))
	if a := must(ReadAttestation(file)); len(a.Signatures) > 0 {
		t.Error("an unsigned document has the earlier one's signature")
	}
}
