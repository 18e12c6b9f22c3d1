package kubeadm

import (
	"strings"
	"testing"

	"hyperpack/internal/model/render"
	"hyperpack/internal/testkit/treetest"
)

const verifyFlag = "- name: kubelet-certificate-authority\n    value: /etc/kubernetes/pki/ca.crt\n"

func TestForInitVerifiesKubeletsAndHoldsNoPassword(t *testing.T) {
	config := configFor(t, treetest.Release("v1.37.2"), "KUBERNETES_MASTER: true\nKUBE_BUILTINS: none\nHTTPS_PROXY: http://me:hunter2@proxy.test:3128\n")
	data, _, err := config.ForInit()
	wantParts(t, data, err, verifyFlag, "serverTLSBootstrap: true", "value: http://proxy.test:3128\n", "value: "+render.ProxyFile)
	if strings.Contains(string(data), "hunter2") {
		t.Error(string(data))
	}
}

func TestHardeningChangesOnlyWhatItMust(t *testing.T) {
	const env = `[{name: HTTPS_PROXY, value: "http://me:hunter2$$@proxy.test"}, {name: IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}]`
	all := Hardening{HidePassword: true, VerifyKubelets: true}
	for text, each := range map[string]struct {
		harden func(Hardening, string) (string, error)
		want   []string
	}{
		"spec: {containers: [{name: kube-apiserver, command: [kube-apiserver, --v=2], env: " + env + "}]}": {
			Hardening.Manifest, []string{"- --v=2\n", "- --kubelet-certificate-authority=/etc/kubernetes/pki/ca.crt\n"},
		},
		"unknown: kept\napiServer: {certSANs: [kept], extraEnvs: " + env + "}\ncontrollerManager: {extraEnvs: " + env + "}": {
			Hardening.ClusterConfiguration, []string{"unknown: kept", "- kept", verifyFlag},
		},
	} {
		if same, err := each.harden(Hardening{}, text); same != text || err != nil {
			t.Errorf("with nothing to do: %v\n%s", err, same)
		}
		got, err := each.harden(all, text)
		wantParts(t, []byte(got), err, append(each.want, "value: http://proxy.test\n", "value: "+render.ProxyFile, "fieldPath: status.hostIP")...)
		if again, err := each.harden(all, got); again != got || err != nil || strings.Contains(got, "hunter2") {
			t.Errorf("%v:\n%s\nand then:\n%s", err, got, again)
		}
	}
}
