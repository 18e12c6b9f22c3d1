package check

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/pki"
)

func (m *Machine) manifests(context.Context) Finding {
	const remedy = "move it out of " + component.ManifestDir + ": the kubelet runs every file there whose name has no leading dot"
	entries, _ := fs.ReadDir(m.Files, component.ManifestDir[1:])
	pods := map[string]string{}
	var operators []string
	for _, entry := range entries {
		name := entry.Name()
		if strings.HasPrefix(name, ".") || entry.IsDir() {
			continue
		}
		text := m.read(path.Join(component.ManifestDir, name))
		var pod struct {
			Kind     string
			Metadata struct{ Name, Namespace string }
		}
		if err := yaml.Unmarshal([]byte(text), &pod); err != nil || pod.Kind != "Pod" {
			return fail(name+" is not a Pod", remedy)
		}
		key := cmp.Or(pod.Metadata.Namespace, "default") + "/" + pod.Metadata.Name
		if first := pods[key]; first != "" {
			return fail(fmt.Sprintf("%s and %s both hold the pod %s", first, name, key), "keep one, and "+strings.Replace(remedy, " it ", " the other ", 1))
		}
		pods[key] = name
		if !slices.Contains([]string{".yaml", ".yml", ".json", ".manifest"}, path.Ext(name)) {
			return fail(name+" looks like a backup", remedy)
		}
		if m.Plan != nil {
			if server, _ := m.Plan.Server(pod.Metadata.Name); server.Unit != "" {
				return fail(fmt.Sprintf("%s runs %s, which also runs as a unit", name, server.Name), remedy)
			}
		}
		if !render.IsGenerated([]byte(text)) {
			operators = append(operators, name)
		}
	}
	if len(operators) > 0 {
		return ok("%d static pods; not from kube-env: %s", len(pods), strings.Join(operators, ", "))
	}
	return ok("%d static pods", len(pods))
}

// names looks at the running processes, since a unit's DAEMON_ARGS come after all that set-up checks.
func (m *Machine) names(context.Context) Finding {
	hostname := strings.ToLower(strings.TrimSpace(m.read("/proc/sys/kernel/hostname")))
	type claim struct{ who, name string }
	var claims []claim
	if m.Plan != nil {
		claims = append(claims, claim{"kube-env", m.Plan.Settings.NodeName})
	}
	for _, who := range []string{component.Kubelet, component.Proxy} {
		processes := m.running(who)
		if len(processes) > 1 {
			return fail(fmt.Sprintf("%s runs %d times", who, len(processes)), "stop the one that hyperkube did not start: look for another unit, a manifest or a DaemonSet")
		}
		for _, flags := range processes {
			// kube-proxy's file may hold the name instead.
			if name, given := flags.Lookup("hostname-override"); given || who == component.Kubelet || !flags.Has("config") {
				claims = append(claims, claim{who, cmp.Or(strings.ToLower(name), hostname)})
			}
		}
	}
	if len(claims) == 0 {
		return ok("%s", hostname)
	}
	for _, each := range claims[1:] {
		if each.name != claims[0].name {
			return fail(fmt.Sprintf("the node is %s to %s but %s to %s", claims[0].name, claims[0].who, each.name, each.who),
				"take --hostname-override out of /etc/default, set HOSTNAME_OVERRIDE in kube-env, and run `hyperkube node configure`")
		}
	}
	return ok("%s", claims[0].name)
}

func (m *Machine) certificates(context.Context) Finding {
	if !m.has(component.PKIDir + "/ca.key") {
		return Finding{}
	}
	if err := pki.Expiring("/", m.Now, pki.RenewBefore, false, true); err != nil {
		return warn(err.Error(), "run `hyperkube node configure`, or in kubeadm mode `kubeadm certs renew all`")
	}
	if err := pki.Expiring("/", m.Now, 365*24*time.Hour, true, true); err != nil {
		return warn(err.Error(), "plan a rotation of the authority; it is not renewed automatically")
	}
	return ok("none is near its end")
}
