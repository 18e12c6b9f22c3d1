package flagcheck

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flagdump"
	"hyperpack/internal/model/flaglist"
)

func sampleFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("sample", pflag.ContinueOnError)
	flags.Int32("max-pods", 0, "")
	flags.Uint("count", 0, "")
	flags.Float32("qps", 0, "")
	flags.Bool("rotate", false, "")
	flags.Duration("sync", 0, "")
	flags.IntSlice("ports", nil, "")
	flags.IP("address", nil, "")
	flags.Int32P("v", "v", 0, "")
	flags.String("feature-gates", "", "")
	flags.String("old", "", "")
	_ = flags.MarkDeprecated("old", "use --new")
	return flags
}

// sampleRecord goes through a stand-in for hyperkube, and through flags.json.
func sampleRecord(t testing.TB) *Record {
	t.Helper()
	type spec struct {
		Default, LockToDefault bool
		PreRelease             string
	}
	gates := map[string]spec{"NewThing": {PreRelease: "ALPHA"}, "Done": {Default: true, LockToDefault: true}, "Going": {PreRelease: "DEPRECATED"}}
	goFlags, etcd := flag.NewFlagSet("etcd", flag.ContinueOnError), pflag.NewFlagSet("etcd", pflag.ContinueOnError)
	goFlags.Uint64("snapshot-count", 0, "")
	etcd.AddGoFlagSet(goFlags)
	var kubeletJSON, etcdJSON strings.Builder
	if flagdump.Write(&kubeletJSON, false, sampleFlags(), gates) != nil || flagdump.Write(&etcdJSON, true, etcd, gates) != nil {
		t.Fatal("could not describe the flags")
	}
	program := filepath.Join(t.TempDir(), "hyperkube")
	script := "#!/bin/sh\ncase \"$*\" in\n'__flags kubelet') echo '" + kubeletJSON.String() + "';;\n'__flags etcd') echo '" + etcdJSON.String() + "';;\nesac\n"
	if err := os.WriteFile(program, []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	rows := []component.Component{{Name: "kubelet", Server: &component.Server{}}, {Name: "kubectl"}, {Name: "etcd", Server: &component.Server{}}}
	collected, err := Collect(t.Context(), program, "v1.37.2", rows)
	if err != nil {
		t.Fatal(err)
	}
	data, _ := collected.Encode()
	record, err := Decode(bytes.NewReader(data))
	if diff := cmp.Diff(collected, record); diff != "" || err != nil {
		t.Fatalf("error %v (-written +read):\n%s", err, diff)
	}
	return record
}

func outcome(t *testing.T, record *Record, line string) string {
	t.Helper()
	words := strings.Fields(line)
	flags, err := flaglist.Parse(words[1:])
	if err != nil {
		t.Fatal(err)
	}
	var report Report
	report.Check(record, "here", words[0], flags)
	switch {
	case report.Err() != nil:
		return "error " + report.Err().Error()
	case len(report.Warnings) > 0:
		return "warning " + strings.Join(report.Warnings, "\n")
	}
	return "fine"
}

func TestCheckAgainstARecord(t *testing.T) {
	record := sampleRecord(t)
	for line, want := range map[string]string{
		"kubelet --max_pods 0x10 --rotate --rotate=False -v=2 -v2 -v 2 --sync=1h5m --ports=1,2 --feature-gates=NewThing=true": "fine",
		"etcd -snapshot-count=5":                 "fine",
		"kubelet --max-pod=5":                    "error here: kubelet of Kubernetes v1.37.2 has no flag --max-pod; did you mean --max-pods?",
		"kubelet --snapshot-count=5":             "error here: kubelet of Kubernetes v1.37.2 has no flag --snapshot-count; it is a flag of etcd",
		"kubelet --max-pods=many":                `error here: --max-pods: "many" is not a whole number`,
		"kubelet --rotate=yes":                   `error here: --rotate: "yes" is not true or false`,
		"kubelet --rotate true":                  "error here: --rotate does not take the next word for its value; write --rotate=true",
		"kubelet --sync=30":                      `error here: --sync: "30" is not a duration`,
		"kubelet --sync":                         "error here: --sync needs a value",
		"kubelet -sync=1s":                       "error here: kubelet does not read -sync; write --sync",
		"etcd --snapshot_count=5":                "error here: etcd does not read --snapshot_count; write --snapshot-count",
		"etcd --snapshot-count=-5":               `error here: --snapshot-count: "-5" is not a whole number from 0 up`,
		"kubelet --feature-gates=NewThings=true": "error here: --feature-gates: unknown feature gate NewThings; did you mean NewThing?",
		"kubelet --feature-gates=Done=false":     "error here: --feature-gates: Done is locked to true",
		"kubelet --feature-gates=Done=true":      "warning here: --feature-gates: Done is GA",
		"kubelet --feature-gates=Going=true":     "warning here: --feature-gates: Going is deprecated",
		"kubelet --old=1":                        "warning here: --old is deprecated: use --new",
	} {
		if got := outcome(t, record, line); !strings.HasPrefix(got, want) {
			t.Errorf("%s:\n got %s\nwant %s", line, got, want)
		}
	}
}

func TestCheckWithoutARecord(t *testing.T) {
	for line, want := range map[string]string{
		"kubelet --anything=1 --cloud-provider=external --config=/etc/kubelet.yaml": "fine",
		"kube-apiserver --allow-privileged=true":                                    "fine",
		"kubelet --api-servers=x":                                                   "use a kubeconfig",
		"kubelet --allow-privileged=true":                                           "no longer exists",
		"kubelet --system_container=/system":                                        "use --system-cgroups=/system",
		"kubelet --config=/etc/kubernetes/manifests":                                "use --pod-manifest-path=/etc/kubernetes/manifests",
		"kubelet --cloud-provider=aws":                                              "use --cloud-provider=external",
		"kubelet --feature-gates=A":                                                 "write A=true or A=false",
		"kube-proxy --master=http://192.0.2.1:8080":                                 "use a kubeconfig",
		"kube-proxy --help":                                                         "print and exit",
		"kube-apiserver --enable-admission-plugins=LimitRanger,PodSecurityPolicy":   "use --enable-admission-plugins=LimitRanger,NodeRestriction",
	} {
		if got := outcome(t, nil, line); !strings.Contains(got, want) || want != "fine" && !strings.HasPrefix(got, "error") {
			t.Errorf("%s:\n got %s\nwant %s", line, got, want)
		}
	}
}

// FuzzValuesAreJudgedAsByPflag holds the check against the parser that the components use.
func FuzzValuesAreJudgedAsByPflag(f *testing.F) {
	for _, value := range []string{"", "1", "-1", "T", "1.5", "1s", "0x7", "08", "1_0", "2147483648", "1e99", "1,2", "1,", "::1", " 10.0.0.1"} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		sampleFlags().VisitAll(func(flag *pflag.Flag) {
			if ours, theirs := wanted(flag.Value.Type(), value), flag.Value.Set(value); (ours == "") != (theirs == nil) {
				t.Errorf("%s %q: we want %q, and pflag says %v", flag.Value.Type(), value, ours, theirs)
			}
		})
	})
}
