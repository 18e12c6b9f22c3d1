package importflags

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/flagcheck"
	"hyperpack/internal/model/flagdump"
)

func files(namesAndTexts ...string) []Input {
	var inputs []Input
	for i := 0; i < len(namesAndTexts); i += 2 {
		inputs = append(inputs, Input{namesAndTexts[i], []byte(namesAndTexts[i+1])})
	}
	return inputs
}

const oldPod = `apiVersion: v1
kind: Pod
metadata: {name: api}
spec:
  containers:
  - name: api
    env: [{name: RANGE, value: 10.1.0.0/16}]
    command: [/bin/sh, -c, "mkdir /var/lib/etcd; exec /hyperkube apiserver --portal-net=$(RANGE) --admission-control=LimitRanger,SecurityContextDeny --v=$LEVEL 1>>/var/log/api.log 2>&1"]
  - {name: store, image: "example.test/etcd:2", args: [-name, one, --addr=127.0.0.1:4001]}
  - {name: helper, image: busybox, command: [sleep, "9"]}
`

func TestImport(t *testing.T) {
	for name, test := range map[string]struct {
		inputs   []Input
		options  Options
		want     []string
		warnings []string
	}{
		"an environment file": {
			inputs: files("default/kubelet", "A=\"--logtostderr --v 3\"\nOPTS=--config=/etc/kubernetes/manifests\nOPTS=\"$OPTS \\\n --system-container=/sys --hostname_override=n1 --api-servers=https://api.test:6443\"\nUSER=root"),
			want: []string{
				"kubelet dropped --logtostderr []", "kubelet kept --v 3 [--v=3]",
				"kubelet replaced --config=/etc/kubernetes/manifests [--pod-manifest-path=/etc/kubernetes/manifests]",
				"kubelet replaced --system-container=/sys [--system-cgroups=/sys]", "kubelet replaced --hostname_override=n1 [] HOSTNAME_OVERRIDE: n1",
				"kubelet dropped --api-servers=https://api.test:6443 [] KUBERNETES_MASTER_NAME: api.test:6443",
			},
		},
		"a unit with its files": {
			inputs: files(
				"old.service", "[Service]\nEnvironment=LEVEL=--v=1\nExecStart=-/opt/hyperkube proxy $LEVEL $KUBE_MASTER \\\n $MISSING --hostname-override=%H \"--x=a b\"",
				"config", "LEVEL=--v=5\nKUBE_MASTER=--master=http://192.0.2.1:8080\nKUBE_ALLOW_PRIV=--allow-privileged",
				"proxy", "SPARE=--masquerade-all"),
			want: []string{
				"kube-proxy kept --v=5 [--v=5]", "kube-proxy dropped --master=http://192.0.2.1:8080 [] KUBERNETES_MASTER_NAME: 192.0.2.1",
				"kube-proxy dropped --hostname-override=%H []", "kube-proxy kept --x=a b [--x=a b]",
			},
			warnings: []string{"$MISSING is not set", "SPARE is skipped"},
		},
		"a container and a drop-in": {
			inputs: files(
				"k.service", "[Service]\nExecStart=/usr/bin/docker run --name kubelet -v /var/lib/kubelet:/var/lib/kubelet example.test/hyperkube:v1 /hyperkube kubelet $MORE",
				"kubelet.service.d/10.conf", "[Service]\nEnvironment=\"MORE=--max-pods=9 --hostname-override=a\"",
				"kube-proxy", "ARGS=--hostname-override=b"),
			want: []string{
				"kube-proxy replaced --hostname-override=b [] HOSTNAME_OVERRIDE: b",
				"kubelet kept --max-pods=9 [--max-pods=9]", "kubelet replaced --hostname-override=a [] HOSTNAME_OVERRIDE: a",
			},
			warnings: []string{"the kubelet called the node a and kube-proxy called it b"},
		},
		"drop-ins apply after the unit, by name, and can reset it": {
			inputs: files(
				"kubelet.service.d/20.conf", "[Service]\nEnvironment=\nEnvironment=B=--v=3\nExecStart=\nExecStart=/usr/bin/kubelet $A $B --max-pods=20",
				"kubelet.service.d/10.conf", "[Service]\nEnvironment=B=--v=2\nExecStart=\nExecStart=/usr/bin/kubelet --max-pods=10",
				"kubelet.service", "[Service]\nEnvironment=A=--fail-swap-on B=--v=1\nExecStart=/usr/bin/kubelet"),
			want:     []string{"kubelet kept --v=3 [--v=3]", "kubelet kept --max-pods=20 [--max-pods=20]"},
			warnings: []string{"$A is not set"},
		},
		"a command that is reset and not replaced": {
			inputs: files(
				"kubelet.service", "[Service]\nExecStart=/usr/bin/kubelet --max-pods=9",
				"kubelet.service.d/10.conf", "[Service]\nExecStart=\nEnvironment=A=--v=2"),
			want: []string{"kubelet kept --v=2 [--v=2]"},
		},
		"prefixes of a command": {
			inputs: files(
				"a.service", "[Service]\nExecStart=-@/usr/bin/kube-scheduler old-scheduler --v=1",
				"b.service", "[Service]\nExecStart=@/opt/all-in-one kube-proxy --v=2",
				"c.service", "[Service]\nEnvironment=A=b\nExecStart=:/usr/bin/kubelet --x=${A}"),
			want: []string{"kube-scheduler kept --v=1 [--v=1]", "kube-proxy kept --v=2 [--v=2]", "kubelet dropped --x=${A} []"},
		},
		"a pod": {
			inputs: files("api.manifest", oldPod),
			want: []string{
				"kube-apiserver replaced --portal-net=10.1.0.0/16 [--service-cluster-ip-range=10.1.0.0/16]",
				"kube-apiserver replaced --admission-control=LimitRanger,SecurityContextDeny [--enable-admission-plugins=LimitRanger,NodeRestriction]",
				"kube-apiserver dropped --v=$LEVEL []", "etcd kept -name one [--name=one]", "etcd dropped --addr=127.0.0.1:4001 []",
			},
			warnings: []string{"images.kube-apiserver.logFile", "helper runs none"},
		},
		"etcd's variables": {inputs: files("etcd.conf", `ETCD_QUOTA_BACKEND_BYTES="9"`), want: []string{"etcd kept --quota-backend-bytes=9 [--quota-backend-bytes=9]"}},
		"a record": {
			inputs: files("flags", "X=--v=2 --gone"),
			options: Options{Component: "kube-scheduler", Record: &flagcheck.Record{Components: map[string]flagdump.Component{
				"kube-scheduler": {Flags: []flagdump.Flag{{Name: "v", Type: "Level"}}},
			}}},
			want: []string{"kube-scheduler kept --v=2 [--v=2]", "kube-scheduler dropped --gone []"},
		},
	} {
		for _, windows := range []bool{false, true} {
			for i := range test.inputs {
				if windows {
					test.inputs[i].Data = []byte("\ufeff" + strings.ReplaceAll(string(test.inputs[i].Data), "\n", "\r\n"))
				}
			}
			result, err := Import(test.inputs, test.options)
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			var got []string
			for _, d := range result.Decisions {
				if got = append(got, strings.TrimSpace(fmt.Sprintln(d.Component, d.Outcome, d.Flag, d.Args, d.KubeEnv))); d.Why == "" {
					t.Errorf("%s: %s has no reason", name, d.Flag)
				}
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Errorf("%s (-want +got):\n%s", name, diff)
			}
			for i, want := range test.warnings {
				if len(result.Warnings) != len(test.warnings) || !strings.Contains(result.Warnings[i], want) {
					t.Errorf("%s: got warnings %q, want %q", name, result.Warnings, want)
				}
			}
			checkYAML(t, result)
		}
	}
}

func checkYAML(t *testing.T, result *Result) {
	t.Helper()
	var spec struct {
		Args map[string][]string `json:"args"`
	}
	err := yaml.UnmarshalStrict([]byte(result.YAML()), &spec)
	if diff := cmp.Diff(result.Args, spec.Args, cmpopts.EquateEmpty()); diff != "" || err != nil {
		t.Errorf("error %v (-args +printed):\n%s\n%s", err, diff, result.YAML())
	}
}

func TestFilesThatSayTooLittle(t *testing.T) {
	for _, test := range []struct{ name, text, want string }{
		{"config", "KUBE_LOG_LEVEL=--v=2", "--component"},
		{"web.service", "[Service]\nExecStart=/usr/bin/httpd -f", "--component"},
		{"notes.txt", "nothing here", "found no flags"},
		{"pod.yaml", "{% set x = 1 %}\nkind: Pod", "template"},
		{"kubelet", "A=\"--v", "kubelet: line 1"},
	} {
		if _, err := Import(files(test.name, test.text), Options{}); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got error %v, want %q", test.name, err, test.want)
		}
	}
}

func TestVariablesCannotMultiplyWithoutEnd(t *testing.T) {
	_, err := Import(files("kubelet", "A=--v=1\n"+strings.Repeat("A=\"$A $A\"\n", 200)), Options{})
	if err == nil || !strings.Contains(err.Error(), "more than 1 MiB") {
		t.Errorf("got %v", err)
	}
}

func FuzzWhatIsPrintedIsTheArgs(f *testing.F) {
	f.Add(oldPod)
	f.Add("[Service]\nExecStart=/bin/sh -c 'kubelet --a=\"#: b\" $B >x'\nEnvironment=B=--c\\n")
	f.Add("A='--a=b: --c\nd'")
	f.Fuzz(func(t *testing.T, text string) {
		if result, err := Import(files("kubelet", text), Options{}); err == nil {
			checkYAML(t, result)
		}
	})
}

func TestTheManualsExample(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/vendor/migrating.md")
	if err != nil {
		t.Fatal(err)
	}
	blocks := strings.Split(string(manual), "```")
	result, err := Import(files("kubelet", strings.TrimPrefix(blocks[3], "sh\n")), Options{})
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(strings.TrimPrefix(blocks[5], "yaml\n"), result.YAML()); diff != "" {
		t.Errorf("(-manual +printed):\n%s", diff)
	}
}
