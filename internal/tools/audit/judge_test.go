package audit

import (
	"runtime/debug"
	"testing"

	"hyperpack/internal/testkit/vulntest"
	"hyperpack/internal/tools/audit/vulndb"
)

func TestAdvisoriesFiledUnderARepositorysRoot(t *testing.T) {
	imported := map[string]bool{etcdServer + "/auth": true, "k8s.io/apiserver/pkg/server": true}
	u := &unit{imported: imported, linked: imported, modules: modulesOf(&debug.BuildInfo{Deps: []*debug.Module{
		{Path: etcdServer, Version: "v3.6.8"}, {Path: KubernetesModule, Version: "v1.37.2"},
	}})}
	ownNumbers := vulntest.Advisory("GO-3", etcdRoot, "")
	ownNumbers.Affected[0].Go.CustomRanges = vulntest.Advisory("", "", "3.4.10").Affected[0].Ranges
	for _, test := range []struct {
		entry vulndb.Entry
		want  Status
	}{
		{vulntest.Advisory("GO-1", etcdRoot, "3.6.9"), Affected},
		{vulntest.Advisory("GO-2", KubernetesModule, "", KubernetesModule+"/staging/src/k8s.io/apiserver/pkg/server"), Affected},
		{ownNumbers, ""},
	} {
		var got Status
		for _, m := range u.modules {
			if f, concerns := u.judge(m, &test.entry); concerns {
				got = f.Status
			}
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", test.entry.ID, got, test.want)
		}
	}
}
