package render

import (
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
)

const hardened = controlPlane + "KUBE_HARDENING: CIS\n"

func TestTheProfileGivesWayToTheOperatorsFlags(t *testing.T) {
	const all = "NodeRestriction,DenyServiceExternalIPs,EventRateLimit"
	for _, each := range []struct{ args, plugins, files, warning string }{
		{"", all, "admission.yaml audit-policy.yaml authentication.yaml", ""},
		{"--audit-policy-file=/etc/own.yaml", all, "admission.yaml authentication.yaml", ""},
		{"--oidc-issuer-url=https://id.example.test", all, "admission.yaml audit-policy.yaml", ""},
		{"--anonymous-auth=false", all, "admission.yaml audit-policy.yaml", ""},
		{
			"--admission-control-config-file=/etc/own.yaml", "NodeRestriction,DenyServiceExternalIPs",
			"audit-policy.yaml authentication.yaml", "sets no Pod Security level",
		},
		{
			"--disable-admission-plugins=DenyServiceExternalIPs", "NodeRestriction,EventRateLimit",
			"admission.yaml audit-policy.yaml authentication.yaml", "",
		},
	} {
		plan := planOn(t, Host{NewCluster: true}, hardened+"KUBE_APISERVER_ARGS: "+each.args)
		server, _ := plan.Server(component.APIServer)
		plugins, _ := server.Flags.Lookup("enable-admission-plugins")
		files := baseNames(slices.DeleteFunc(slices.Clone(plan.Files), func(file File) bool { return file.Kind != ServerConfig }))
		warnings := strings.Join(plan.Warnings, "\n")
		if plugins != each.plugins || files != each.files || !strings.Contains(warnings, each.warning) || each.warning == "" && warnings != "" {
			t.Errorf("%q: the plugins %s, the files %s, and the warnings %q", each.args, plugins, files, warnings)
		}
	}
}

func TestEveryNodeFollowsTheClustersProfile(t *testing.T) {
	cluster := planOn(t, Host{NewCluster: true}, hardened).Cluster
	for env, want := range map[string]bool{
		worker: true, worker + "KUBE_HARDENING: none": true, controlPlane: true, controlPlane + "KUBE_HARDENING: none": false,
	} {
		config := kubeletSettings(t, planOn(t, Host{Cluster: &cluster}, env))
		if (config.SeccompDefault != nil) != want || (config.PodPidsLimit != nil) != want ||
			(strings.Join(config.TLSCipherSuites, ",") == builtin.StrongCiphers) != want {
			t.Errorf("%q: want %t, got %+v", env, want, config)
		}
	}
}

func TestTheProfileSaysWhatItCannotDo(t *testing.T) {
	if _, err := tryPlan(t, testRelease(), hardened+"KUBE_MODE: kubeadm"); err == nil || !strings.Contains(err.Error(), "`pods` and `units` mode") {
		t.Errorf("in kubeadm mode: %v", err)
	}
	if warnings := mustPlan(t, testRelease(), hardened).Warnings; len(warnings) > 0 {
		t.Errorf("with nothing known of the host: %q", warnings)
	}
	if warnings := planOn(t, Host{Cluster: &builtin.Settings{}}, hardened).Warnings; !strings.Contains(strings.Join(warnings, ""), "KUBE_ENCRYPT_SECRETS: true") {
		t.Errorf("in a cluster with plain Secrets: %q", warnings)
	}
}

func TestTheAuditLogHoldsNoBodyButOfRights(t *testing.T) {
	var policy struct {
		Rules []struct {
			Level     string
			Resources []struct{ Group string }
		}
	}
	if err := yaml.Unmarshal([]byte(auditPolicyText), &policy); err != nil || len(policy.Rules) == 0 {
		t.Fatal(err, policy)
	}
	for _, rule := range policy.Rules {
		if rule.Level != "None" && rule.Level != "Metadata" && (len(rule.Resources) != 1 || rule.Resources[0].Group != "rbac.authorization.k8s.io") {
			t.Errorf("%+v", rule)
		}
	}
}

func TestAWorkerIsNotWarnedOfAnAddonThatEveryNodeHas(t *testing.T) {
	release := testRelease()
	for _, want := range []int{1, 0} {
		if warnings := mustPlan(t, release, worker+"KUBE_ADDONS: logging").Warnings; len(warnings) != want {
			t.Errorf("with the defaults %v: %q", release.KubeEnv, warnings)
		}
		release.KubeEnv = map[string]string{"KUBE_ADDONS": "logging"}
	}
}
