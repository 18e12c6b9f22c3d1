package render

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flagcheck"
	"hyperpack/internal/model/flagdump"
	"hyperpack/internal/model/releaseinfo"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestReleaseFiles(t *testing.T) {
	release := testRelease("kube-proxy --v=2")
	release.LogFiles = map[string]string{component.Proxy: "/var/log/kube-proxy.log"}
	entries, err := ReleaseFiles(release)
	if err != nil {
		t.Fatal(err)
	}
	got := ""
	for _, entry := range entries {
		data, _ := entry.Content.ReadAll()
		got += "-- " + entry.Path + " --\n" + string(data)
	}
	const golden = "testdata/release.txt"
	if *update {
		write(t, golden, got)
	}
	want, err := os.ReadFile(golden)
	if diff := cmp.Diff(string(want), got); diff != "" || err != nil {
		t.Errorf("error %v; if the change is meant, run with -update (-want +got):\n%s", err, diff)
	}

	release.Components, release.Addons = []string{component.Kubelet, component.Kubectl}, nil
	if entries, err = ReleaseFiles(release); err != nil || len(entries) != 1 || entries[0].Path != "systemd/kubelet.service" {
		t.Errorf("for a kubelet alone, got %v, error %v", entries, err)
	}
}

func TestCheckEarly(t *testing.T) {
	with := func(change func(*releaseinfo.Release)) *releaseinfo.Release {
		release := testRelease()
		change(release)
		return release
	}
	for want, release := range map[string]*releaseinfo.Release{
		"args: kubelet: --api-servers no longer exists: use a kubeconfig": testRelease("kubelet --api-servers=x"),
		`args: etcd: "name=a" is neither a flag`:                          testRelease("etcd name=a"),
		"kubectl is not a server":                                         testRelease("kubectl --v=2"),
		"--bind-address would give every node the same address":           testRelease("kube-proxy --bind-address=192.0.2.1"),
		`--cluster-cidr: "x" is not a range`:                              testRelease("kube-proxy --cluster-cidr=x"),
		"not a file under /var/log":                                       with(func(r *releaseinfo.Release) { r.LogFiles = map[string]string{"etcd": "/etc/passwd"} }),
		"logFile is only for":                                             with(func(r *releaseinfo.Release) { r.LogFiles = map[string]string{"pause": "/var/log/a"} }),
		"add-on logging: document 1":                                      with(func(r *releaseinfo.Release) { r.Addons[0].Manifest = "text" }),
	} {
		if _, err := CheckEarly(release); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
	if warnings, err := CheckEarly(testRelease("kube-proxy --bind-address=0.0.0.0 --who-knows")); err != nil || len(warnings) > 0 {
		t.Errorf("got warnings %q, error %v", warnings, err)
	}
}

func TestCheck(t *testing.T) {
	release := testRelease("kube-proxy --vv=2")
	release.Components = []string{component.Proxy}
	if warnings, err := Check(release, nil); err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], "could not check the flags of kube-proxy") {
		t.Errorf("without a record, got warnings %q, error %v", warnings, err)
	}
	record := &flagcheck.Record{Kubernetes: "v1.36.3", Components: map[string]flagdump.Component{component.Proxy: {Flags: []flagdump.Flag{{Name: "v"}}}}}
	for _, step := range []struct {
		want string
		fix  func()
	}{
		{"records the flags of Kubernetes v1.36.3", func() { record.Kubernetes = release.Kubernetes }},
		{"did you mean --v?", func() { release.Args = nil }},
		{"default flags for kube-proxy: kube-proxy of Kubernetes v1.37.2 has no flag --kubeconfig", func() {}},
	} {
		if _, err := Check(release, record); err == nil || !strings.Contains(err.Error(), step.want) {
			t.Errorf("got error %v, want %q", err, step.want)
		}
		step.fix()
	}
	if _, err := mustPlan(t, testRelease(), worker+"KUBE_PROXY_ARGS: --vv=2").Check(record); err == nil || !strings.HasPrefix(err.Error(), "KUBE_PROXY_ARGS: ") {
		t.Errorf("for kube-env's flags, got %v", err)
	}
}
