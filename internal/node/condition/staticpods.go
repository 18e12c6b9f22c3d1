package condition

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/runtime/health"
)

func probeManifests(_ context.Context, s *Subject) Finding {
	const remedy = "move it out of " + component.ManifestDir + ": the kubelet runs every file there whose name has no leading dot"
	entries, _ := os.ReadDir(s.Path(component.ManifestDir))
	pods := map[string]string{}
	var operators []string
	for _, entry := range entries {
		name := entry.Name()
		if strings.HasPrefix(name, ".") || entry.IsDir() {
			continue
		}
		text := s.Text(path.Join(component.ManifestDir, name))
		var pod struct {
			Kind     string
			Metadata struct{ Name, Namespace string }
		}
		if err := yaml.Unmarshal([]byte(text), &pod); err != nil || pod.Kind != "Pod" {
			return failure(name+" is not a Pod", remedy)
		}
		key := cmp.Or(pod.Metadata.Namespace, "default") + "/" + pod.Metadata.Name
		if first := pods[key]; first != "" {
			return failure(fmt.Sprintf("%s and %s both hold the pod %s", first, name, key),
				"keep one, and "+strings.Replace(remedy, " it ", " the other ", 1))
		}
		pods[key] = name
		if !slices.Contains([]string{".yaml", ".yml", ".json", ".manifest"}, path.Ext(name)) {
			return failure(name+" looks like a backup", remedy)
		}
		if s.Plan != nil {
			if server, _ := s.Plan.Server(pod.Metadata.Name); server.Unit != "" {
				return failure(fmt.Sprintf("%s runs %s, which also runs as a unit", name, server.Name), remedy)
			}
		}
		if !render.IsGenerated([]byte(text)) {
			operators = append(operators, name)
		}
	}
	if len(operators) > 0 {
		return passed("%d static pods; not from kube-env: %s", len(pods), strings.Join(operators, ", "))
	}
	return passed("%d static pods", len(pods))
}

// probeNames looks at the running processes, since a unit's DAEMON_ARGS come after all that set-up checks.
func probeNames(_ context.Context, s *Subject) Finding {
	hostname := strings.ToLower(strings.TrimSpace(s.Text("/proc/sys/kernel/hostname")))
	type claim struct{ who, name string }
	var claims []claim
	if s.Plan != nil {
		claims = append(claims, claim{"kube-env", s.Plan.Settings.NodeName})
	}
	for _, who := range []string{component.Kubelet, component.Proxy} {
		processes := health.Processes(s.Machine, who)
		if len(processes) > 1 {
			return failure(fmt.Sprintf("%s runs %d times", who, len(processes)),
				"stop the one that hyperkube did not start: look for another unit, a manifest or a DaemonSet")
		}
		for _, process := range processes {
			// kube-proxy's file may hold the name instead.
			if name, given := process.Flags.Lookup("hostname-override"); given || who == component.Kubelet || !process.Flags.Has("config") {
				claims = append(claims, claim{who, cmp.Or(strings.ToLower(name), hostname)})
			}
		}
	}
	if len(claims) == 0 {
		return passed("%s", hostname)
	}
	for _, each := range claims[1:] {
		if each.name != claims[0].name {
			return failure(fmt.Sprintf("the node is %s to %s but %s to %s", claims[0].name, claims[0].who, each.name, each.who),
				"take --hostname-override out of /etc/default, set HOSTNAME_OVERRIDE in kube-env, and run `hyperkube node configure`")
		}
	}
	return passed("%s", claims[0].name)
}

func probeCertificates(_ context.Context, s *Subject) Finding {
	if !s.Exists(component.PKIDir + "/ca.key") {
		return Finding{}
	}
	err := pki.Expiring(s.Machine, pki.RenewBefore, false, true)
	switch {
	case err == nil:
		return passed("none is near its end")
	case s.Profile.ByKubeadm:
		return warning(err.Error(), "run `kubeadm certs renew all`")
	}
	return warning(err.Error(), configure+", which renews it")
}
