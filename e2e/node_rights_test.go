//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"

	"hyperpack/e2e/testnode"
)

// The tables of this file are those of docs/operator/security.md. A line is `resource[/name][ in namespace]: verbs`.

const everyonesRights = `
selfsubjectaccessreviews: create
selfsubjectreviews: create
selfsubjectrulesreviews: create`

const workerTokenRights = `
certificatesigningrequests: create get list watch
configmaps/cluster-info in kube-public: get
configmaps/hyperkube in kube-system: get
nodes: get`

// nodeRights are those that a worker has beyond the Node authoriser's.
const nodeRights = `
certificatesigningrequests/selfnodeclient: create
configmaps/hyperkube in kube-system: get
endpoints: list watch
endpointslices: list watch
events: create patch update
nodes: get list watch
servicecidrs: list watch
services: list watch`

// everyAccountsRights are Kubernetes' own.
const everyAccountsRights = `
clustertrustbundles: get list watch`

var accountRights = map[string]string{
	"kube-system:hyperkube-dns": `
endpointslices: list watch
namespaces: list watch
services: list watch`,
	"kube-system:hyperkube-network": `
daemonsets/hyperkube-network in kube-system: list watch
namespaces: list watch
networkpolicies: list watch
nodes: list watch
pods: list watch`,
	"kube-system:hyperkube-metrics": `
configmaps/extension-apiserver-authentication in kube-system: get list watch
nodes/metrics: get
nodes: get list watch
pods: get list watch
subjectaccessreviews: create
tokenreviews: create`,
	"hyperkube-storage:hyperkube-storage": `
configmaps in hyperkube-storage: get list
events: create patch
nodes: get
persistentvolumeclaims: get list watch
persistentvolumes: create delete get list patch update watch
pods in hyperkube-storage: create delete get list
pods/log in hyperkube-storage: get
storageclasses: get list watch`,
	"hyperkube-storage:hyperkube-storage-helper": "",
}

// asToken returns the kubectl command of one who holds only a join token.
func asToken(master *testnode.Node, token string) []string {
	return []string{
		"kubectl", "--kubeconfig=/dev/null", "--server=https://" + master.IP + ":6443",
		"--certificate-authority=/etc/kubernetes/pki/ca.crt", "--token=" + token[:23],
	}
}

var asKubelet = []string{"kubectl", "--kubeconfig=/etc/kubernetes/kubelet.conf"}

// rightsOf returns all that RBAC lets a kubectl command do, in every namespace.
func rightsOf(t *testing.T, n *testnode.Node, namespaces []string, kubectl ...string) (lines []string) {
	// No role is bound in the first, so it shows the rights that hold everywhere.
	namespaces = append([]string{"no-such-namespace"}, namespaces...)
	var reviews string
	for _, namespace := range namespaces {
		reviews += `{"apiVersion":"authorization.k8s.io/v1","kind":"SelfSubjectRulesReview","spec":{"namespace":"` + namespace + "\"}}\n"
	}
	n.WriteFile("/root/reviews.json", reviews, 0o644)
	output := n.Run(slices.Concat(kubectl, []string{"create", "--validate=false", "--filename=/root/reviews.json", "--output=json"})...)
	answers, verbs := json.NewDecoder(strings.NewReader(output)), map[string][]string{}
	for i, namespace := range namespaces {
		var answer authorizationv1.SelfSubjectRulesReview
		must(t, answers.Decode(&answer))
		add := func(target string, allowed []string) {
			for _, verb := range allowed {
				if where := target + " in " + namespace; i == 0 {
					verbs[target] = append(verbs[target], verb)
				} else if !slices.Contains(verbs[target], verb) {
					verbs[where] = append(verbs[where], verb)
				}
			}
		}
		for _, rule := range answer.Status.ResourceRules {
			for _, resource := range rule.Resources {
				if len(rule.ResourceNames) == 0 {
					add(resource, rule.Verbs)
				}
				for _, name := range rule.ResourceNames {
					add(resource+"/"+name, rule.Verbs)
				}
			}
		}
	}
	for target, allowed := range verbs {
		lines = append(lines, target+": "+strings.Join(slices.Compact(slices.Sorted(slices.Values(allowed))), " "))
	}
	return lines
}

func wantRights(t *testing.T, who string, got []string, want string) {
	t.Helper()
	wanted := strings.Split(strings.TrimSpace(everyonesRights+want), "\n")
	for _, line := range got {
		if !slices.Contains(wanted, line) {
			t.Errorf("%s has a right that is not listed: %s", who, line)
		}
	}
	for _, line := range wanted {
		if !slices.Contains(got, line) {
			t.Errorf("%s lacks a right that is listed: %s", who, line)
		}
	}
}

func namespacesOf(master *testnode.Node) []string {
	return strings.Fields(master.Kubectl("get", "namespaces", "--output=jsonpath={.items[*].metadata.name}"))
}

// checkRights holds a cluster with all built-ins to the lists above.
func checkRights(t *testing.T, master, worker *testnode.Node) {
	namespaces := namespacesOf(master)
	token := master.Run("hyperkube", "node", "token", "--ttl=10m")
	wantRights(t, "a worker's token", rightsOf(t, worker, namespaces, asToken(master, token)...), workerTokenRights)
	wantRights(t, "a worker", rightsOf(t, worker, namespaces, asKubelet...), nodeRights)

	accounts := strings.Fields(master.Kubectl("get", "serviceaccounts", "--all-namespaces",
		`--output=jsonpath={range .items[*]}{.metadata.namespace}:{.metadata.name} {end}`))
	accounts = slices.DeleteFunc(accounts, func(name string) bool {
		return !strings.Contains(name, ":hyperkube") && name != "kube-system:kube-proxy"
	})
	if slices.Sort(accounts); !slices.Equal(accounts, slices.Sorted(maps.Keys(accountRights))) {
		t.Errorf("the cluster has the accounts %q", accounts)
	}
	for account, want := range accountRights {
		wantRights(t, account, rightsOf(t, master, namespaces, "kubectl", "--as=system:serviceaccount:"+account), everyAccountsRights+want)
	}
	if secrets := master.Kubectl("get", "secrets", "--all-namespaces", "--field-selector=type=kubernetes.io/service-account-token", "--output=name"); secrets != "" {
		t.Errorf("tokens that never expire: %s", secrets)
	}

	// The Node authoriser lists nothing, so it is asked by doing.
	for _, refused := range []string{
		"get secret --namespace=kube-system bootstrap-token-" + token[:6],
		"get pod --namespace=kube-system kube-apiserver-" + master.Name,
		"create token --namespace=hyperkube-storage hyperkube-storage",
		"label node " + worker.Name + " node-role.kubernetes.io/control-plane=",
		"label node " + master.Name + " mine=true",
		"delete node " + master.Name + " --dry-run=server",
	} {
		wantRefusal(t, worker, "forbidden", slices.Concat(asKubelet, strings.Fields(refused))...)
	}
	wantVerified(master, true)
	checkOpenPorts(t, master, worker, "tcp/10241 tcp/10250 tcp/10256 tcp/6443 udp/4789")
	checkOpenPorts(t, worker, master, "tcp/10250 tcp/10256 udp/4789")
	for url, want := range map[string]string{
		"https://%s:6443/version": "200", "https://%s:6443/readyz": "200",
		"https://%s:6443/api/v1/namespaces/kube-public/configmaps/cluster-info": "200",
		"https://%s:6443/api": "403", "https://%s:6443/api/v1/nodes": "403", "https://%s:6443/metrics": "403",
		"https://%s:10250/pods": "401", "https://%s:10250/healthz": "401", "http://%s:10256/healthz": "200",
	} {
		got := worker.Run("curl", "--silent", "--show-error", "--cacert", "/etc/kubernetes/pki/ca.crt",
			"--output", "/dev/null", "--write-out", "%{http_code}", fmt.Sprintf(url, master.IP))
		if got != want {
			t.Errorf("with no credential, %s answers %s, not %s", url, got, want)
		}
	}
}

// checkOpenPorts compares what listens beyond loopback with a list, and has a neighbour connect to each TCP port.
func checkOpenPorts(t *testing.T, n, neighbour *testnode.Node, want string) {
	t.Helper()
	var open []string
	for line := range strings.Lines(n.Run("ss", "--no-header", "--listening", "--numeric", "--tcp", "--udp", "--processes")) {
		fields := strings.Fields(line)
		// The network's agent answers other nodes' probes at the node's address in its pod range.
		if strings.HasPrefix(fields[4], "10.244.") && strings.HasSuffix(fields[4], ".1:10244") {
			continue
		}
		if local := fields[4]; !strings.HasPrefix(local, "127.") && !strings.HasPrefix(local, "[::1]") && !strings.Contains(line, `"systemd`) {
			open = append(open, fields[0]+"/"+local[strings.LastIndex(local, ":")+1:])
		}
	}
	if slices.Sort(open); strings.Join(slices.Compact(open), " ") != want {
		t.Errorf("%s listens on %q, want %s", n.Name, open, want)
	}
	for _, port := range strings.Fields(want) {
		if number, isTCP := strings.CutPrefix(port, "tcp/"); isTCP {
			neighbour.Run("bash", "-c", ": </dev/tcp/"+n.IP+"/"+number)
		}
	}
}

// wantVerified waits until the API server runs with the flag by which it verifies kubelets, or without.
func wantVerified(master *testnode.Node, want bool) {
	master.Await(map[bool]string{true: "=1", false: "=0"}[want], "sh", "-ec",
		`flags=$(ps -ww -o args= -C kube-apiserver); kubectl get --raw=/readyz
		echo "=$(echo "$flags" | grep -c -e --kubelet-certificate-authority=/etc/kubernetes/pki/ca.crt)"`)
}
