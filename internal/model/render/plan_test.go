package render

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/releaseinfo"
)

const (
	controlPlane = "KUBERNETES_MASTER: true\n"
	worker       = "KUBERNETES_MASTER_NAME: api.example.test\n"
	loggingAddon = "apiVersion: v1\nkind: Pod\nmetadata: {name: logger}\nspec: {containers: [{name: a, image: b}]}\n---\n" +
		"apiVersion: v1\nkind: Namespace\nmetadata: {name: logs}\n"
)

var testHost = Host{Name: "Host-1", IP: netip.MustParseAddr("192.0.2.1")}

// testRelease takes the spec's args as "component flag...".
func testRelease(specArgs ...string) *releaseinfo.Release {
	release := &releaseinfo.Release{
		Kubernetes: "v1.37.2", Tag: "v1.37.2_acme.1-r2", Registry: "registry.k8s.io",
		Args: map[string][]string{}, Addons: []releaseinfo.Addon{{Name: "logging", Manifest: loggingAddon}},
	}
	for _, c := range component.All() {
		release.Components = append(release.Components, c.Name)
	}
	for _, line := range specArgs {
		words := strings.Fields(line)
		release.Args[words[0]] = words[1:]
	}
	return release
}

func tryPlan(t *testing.T, release *releaseinfo.Release, text string) (*Plan, error) {
	t.Helper()
	env, err := kubeenv.Parse("kube-env", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return Node(release, env, testHost)
}

func mustPlan(t *testing.T, release *releaseinfo.Release, text string) *Plan {
	t.Helper()
	plan, err := tryPlan(t, release, text)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func baseNames(files []File) string {
	var names []string
	for _, file := range files {
		if file.Kind != Modules && file.Kind != Sysctl {
			names = append(names, path.Base(file.Path))
		}
	}
	return strings.Join(names, " ")
}

func fileAt(t *testing.T, plan *Plan, name string) []byte {
	t.Helper()
	i := slices.IndexFunc(plan.Files, func(file File) bool { return file.Path == name })
	if i < 0 {
		t.Fatalf("the plan has no %s", name)
	}
	return plan.Files[i].Data
}

func TestRolesAndModes(t *testing.T) {
	for _, test := range []struct{ env, units, files string }{
		{controlPlane, "kubelet", "kubelet.env etcd.yaml kube-apiserver.yaml kube-controller-manager.yaml kube-proxy.yaml kube-scheduler.yaml config.yaml"},
		{controlPlane + "KUBE_MODE: units", "etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kube-proxy",
			"etcd.env kube-apiserver.env kube-controller-manager.env kube-proxy.env kube-scheduler.env kubelet.env config.yaml"},
		{controlPlane + "KUBE_MODE: kubeadm", "kubelet", "kubelet.env"},
		{controlPlane + "ETCD_SERVERS: https://e:2379\nKUBE_ADDONS: Logging", "kubelet",
			"logging.yaml kubelet.env addon-logging.yaml kube-apiserver.yaml kube-controller-manager.yaml kube-proxy.yaml kube-scheduler.yaml config.yaml"},
		{worker + "KUBE_ADDONS: logging", "kubelet", "kubelet.env addon-logging.yaml kube-proxy.yaml config.yaml"},
		{worker + "KUBE_MODE: units", "kubelet kube-proxy", "kube-proxy.env kubelet.env config.yaml"},
		{"KUBE_MODE: kubeadm", "kubelet", "kubelet.env"},
	} {
		plan := mustPlan(t, testRelease(), test.env+"\nKUBE_JOIN_TOKEN: hush")
		got := []string{strings.ReplaceAll(strings.Join(plan.Units(), " "), ".service", ""), baseNames(plan.Files)}
		if diff := cmp.Diff([]string{test.units, test.files}, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", test.env, diff)
		}
		for _, file := range plan.Files {
			if !IsGenerated(file.Data) || strings.Contains(string(file.Data), "hush") {
				t.Errorf("%s lacks the heading, or holds the token", file.Path)
			}
		}
	}
}

func TestFlags(t *testing.T) {
	for _, test := range []struct {
		spec, env string
		// want has "component flag=value", or "component flag" for one that must be absent.
		want []string
	}{
		{"", "", []string{"kubelet hostname-override=host-1", "kube-proxy hostname-override=host-1", "kubelet node-ip=192.0.2.1", "kube-proxy bind-address=192.0.2.1", "kube-apiserver advertise-address=192.0.2.1"}},
		{"", "HOSTNAME_OVERRIDE: N.Test\nNODE_IP: 192.0.2.7", []string{"kubelet hostname-override=n.test", "kube-proxy hostname-override=n.test", "kubelet node-ip=192.0.2.7", "kube-proxy bind-address=192.0.2.7"}},
		{"", "KUBELET_ARGS: --node-ip=192.0.2.7,2001:db8::7\nKUBE_PROXY_ARGS: --bind-address=192.0.2.7", []string{"kube-apiserver advertise-address=192.0.2.7"}},
		{"kube-scheduler --profiling=true --v=1 --feature-gates=A=true,B=true", "KUBE_SCHEDULER_ARGS: --v=2 --feature-gates=B=false",
			[]string{"kube-scheduler profiling=true", "kube-scheduler v=2", "kube-scheduler feature-gates=A=true,B=false"}},
		{"kube-proxy --proxy-mode=ipvs", "", []string{"kube-proxy proxy-mode=ipvs"}},
		{"kube-proxy --proxy-mode=ipvs", "KUBE_PROXY_MODE: nftables", []string{"kube-proxy proxy-mode=nftables"}},
		{"kube-apiserver --service-cluster-ip-range=10.1.0.0/16", "", []string{"kube-controller-manager service-cluster-ip-range=10.1.0.0/16"}},
		{"kube-apiserver --service-cluster-ip-range=10.1.0.0/16", "PORTAL_NET: 10.2.0.0/16", []string{"kube-apiserver service-cluster-ip-range=10.2.0.0/16"}},
		{"kubelet --cluster-dns=10.96.0.53", "DNS_SERVER_IP: 10.96.0.2", []string{"kubelet cluster-dns=10.96.0.2"}},
		{"kube-apiserver --secure-port=443", "", []string{"kube-apiserver secure-port=443"}},
		{"kube-apiserver --secure-port=443", "KUBERNETES_MASTER_NAME: api:8443", []string{"kube-apiserver secure-port=8443"}},
		{"", "CLUSTER_IP_RANGE: 10.5.0.0/25", []string{"kube-proxy cluster-cidr=10.5.0.0/25", "kube-controller-manager node-cidr-mask-size-ipv4=25"}},
		{"", "ETCD_SERVERS: https://a:1 https://b:1\nETCD_CA_FILE: /ca", []string{"kube-apiserver etcd-servers=https://a:1,https://b:1", "kube-apiserver etcd-cafile=/ca", "kube-apiserver etcd-keyfile"}},
		{"kubelet --system-cgroups=/system", "", []string{"kubelet cgroup-root=/"}},
		{"", "", []string{"kube-scheduler leader-elect=false", "kube-controller-manager leader-elect=false"}},
		{"", "", []string{"etcd backend-batch-interval=1m", "kube-apiserver endpoint-reconciler-type=master-count"}},
		{"", "KUBE_APISERVER_ARGS: --feature-gates=A=true", []string{"kube-apiserver feature-gates=UnknownVersionInteroperabilityProxy=false,A=true"}},
		{"", "ETCD_ARGS: --quota-backend-bytes=33554432", []string{"etcd backend-batch-interval"}},
		{"", "KUBE_APISERVER_ARGS: --peer-ca-file=/ca", []string{"kube-apiserver feature-gates"}},
		{"", "ETCD_SERVERS: https://a:1", []string{"kube-scheduler leader-elect", "kube-apiserver endpoint-reconciler-type"}},
		{"etcd --listen-peer-urls=https://0.0.0.0:2380", "", []string{"kube-scheduler leader-elect", "etcd backend-batch-interval"}},
		{"", "", []string{"etcd initial-cluster-token=host-1"}},
		{"", "ETCD_ARGS: --initial-cluster=a=https://a:1,b=https://b:1", []string{"etcd initial-cluster-token"}},
		{"", "ETCD_DATA_DIR: /mnt/etcd/", []string{"etcd data-dir=/mnt/etcd"}},
		{"kube-apiserver --authorization-config=/a.yaml", "", []string{"kube-apiserver authorization-mode"}},
	} {
		release := testRelease()
		if test.spec != "" {
			release = testRelease(test.spec)
		}
		plan := mustPlan(t, release, controlPlane+test.env)
		for _, want := range test.want {
			name, setting, _ := strings.Cut(want, " ")
			flag, value, present := strings.Cut(setting, "=")
			server, _ := plan.Server(name)
			got, ok := server.Flags.Lookup(flag)
			if got != value || ok != present || len(server.Flags)-len(server.Flags.Without(flag)) > 1 {
				t.Errorf("spec %q, kube-env %q: want %s once, got %s", test.spec, test.env, want, server.Flags.Words())
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	without := func(name string) *releaseinfo.Release {
		release := testRelease()
		release.Components = slices.DeleteFunc(release.Components, func(other string) bool { return other == name })
		return release
	}
	for _, test := range []struct {
		release   *releaseinfo.Release
		env, want string
	}{
		{testRelease(), "", "a worker needs KUBERNETES_MASTER_NAME"},
		{testRelease(), "KUBERNETES_MASTR: true", "did you mean KUBERNETES_MASTER?"},
		{testRelease(), worker + "KUBE_PROXY_ARGS: --hostname-override=other", "name would be host-1 for the kubelet but other for kube-proxy"},
		{testRelease(), worker + "HOSTNAME_OVERRIDE: a\nKUBELET_TEST_ARGS: --hostname_override b", "name would be b for the kubelet but a for kube-proxy"},
		{testRelease(), worker + "HOSTNAME_OVERRIDE: a\nKUBELET_ARGS: --hostname-override=b\nKUBE_PROXY_ARGS: --hostname-override=b", "a in HOSTNAME_OVERRIDE but b in flags"},
		{testRelease(), worker + "HOSTNAME_OVERRIDE: a\nKUBELET_ARGS: --hostname-override=", "name would be host-1 for the kubelet but a for kube-proxy"},
		{testRelease(), worker + "KUBELET_ARGS: --node-ip=192.0.2.9", "set NODE_IP"},
		{testRelease("kubelet --hostname-override=a"), worker, "every node the same name"},
		{testRelease(), worker + "KUBELET_ARGS: --api-servers=x", "KUBELET_ARGS: --api-servers no longer exists: use a kubeconfig"},
		{testRelease(), worker + "KUBELET_ARGS: --pod-manifest-path=/srv", "would hide the static pods"},
		{testRelease(), worker + "KUBE_ADDONS: loging", `did you mean "logging"?`},
		{testRelease(), worker + "PORTAL_NET: 10.0.0.0/8", "overlaps CLUSTER_IP_RANGE"},
		{testRelease(), worker + "PORTAL_NET: 10.0.0.0/29", "too small"},
		{testRelease(), controlPlane + "NODE_IP: 2001:db8::1", "different IP families"},
		{testRelease(), controlPlane + "ETCD_CERT_FILE: /a", "set both or neither"},
		{testRelease(), controlPlane + "KUBE_PROXY_ARGS: --cluster-cidr=10.1.0.0/16\nKUBE_CONTROLLER_MANAGER_ARGS: --cluster-cidr=10.2.0.0/16", "differs between"},
		{without(component.Etcd), controlPlane, "name an outside one in ETCD_SERVERS"},
		{without(component.Scheduler), controlPlane, "needs kube-scheduler"},
		{without(component.Kubelet), worker, "needs kubelet"},
	} {
		if _, err := tryPlan(t, test.release, test.env); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%q: got error %v, want %q", test.env, err, test.want)
		}
	}
	plan := mustPlan(t, without(component.Proxy), worker+"ETCD_ARGS: --name=x")
	if got := fmt.Sprint(plan.Warnings); !strings.Contains(got, "no kube-proxy") || !strings.Contains(got, "ETCD_ARGS is not used") {
		t.Errorf("got warnings %s", got)
	}
}

func TestTheKubeletsOwnTypeReadsItsFile(t *testing.T) {
	var config kubeletv1beta1.KubeletConfiguration
	if err := yaml.UnmarshalStrict(fileAt(t, mustPlan(t, testRelease(), worker+"PORTAL_NET: 10.8.0.0/16"), component.KubeletConfigFile), &config); err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintln(config.ClusterDNS, *config.Authentication.Anonymous.Enabled, *config.Authentication.Webhook.Enabled, config.Authorization.Mode, config.ReadOnlyPort, config.StaticPodPath)
	if want := "[10.8.0.10] false true Webhook 0 /etc/kubernetes/manifests\n"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestPodsUseTheReleasesTagAndTheNodesRegistry(t *testing.T) {
	pod := fileAt(t, mustPlan(t, testRelease(), controlPlane+"KUBE_DOCKER_REGISTRY: r.test:5000/k8s/"), component.ManifestDir+"/etcd.yaml")
	if want := "image: r.test:5000/k8s/etcd:v1.37.2_acme.1-r2\n"; !strings.Contains(string(pod), want) {
		t.Errorf("want %s in:\n%s", want, pod)
	}
}

func TestIPv6ForwardingOnlyWhereNeeded(t *testing.T) {
	for env, want := range map[string]bool{worker: false, worker + "CLUSTER_IP_RANGE: 10.244.0.0/16,fd00::/56": true} {
		if sysctls := fileAt(t, mustPlan(t, testRelease(), env), SysctlFile); strings.Contains(string(sysctls), "ipv6") != want {
			t.Errorf("%q gave:\n%s", env, sysctls)
		}
	}
}

func TestModulesAreMountedWhereTheHostHasThem(t *testing.T) {
	for _, missing := range []bool{false, true} {
		plan, err := Node(testRelease(), &kubeenv.Env{APIServerHost: "api"}, Host{NoModules: missing})
		if err != nil {
			t.Fatal(err)
		}
		if pod := fileAt(t, plan, component.ManifestDir+"/kube-proxy.yaml"); strings.Contains(string(pod), component.ModulesDir) == missing {
			t.Errorf("with NoModules %t:\n%s", missing, pod)
		}
	}
}
