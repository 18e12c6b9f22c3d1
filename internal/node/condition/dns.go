package condition

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/corefile"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/health"
)

const (
	customDNS = "coredns-custom"
	// maxOverlay is below Linux's limit on one argument. Larger ConfigMaps are judged as the pod has them.
	maxOverlay = 120 << 10
)

// probeDNSSettings asks this node's CoreDNS whether it would start. It asks inside the pod, which has the interfaces,
// files and rights that the answer depends on.
func probeDNSSettings(ctx context.Context, s *Subject) Finding {
	runtime := s.Runtime.On(s.Machine)
	containers, _ := runtime.SystemContainers(ctx)
	i := slices.IndexFunc(containers, func(c machine.Container) bool { return c.Name == builtin.DNSName && c.Running })
	if i < 0 {
		// If it is meant to run, "built-ins" quotes its log.
		return Finding{}
	}
	output, status, err := runtime.Exec(ctx, containers[i].ID,
		"/hyperkube", "coredns", "-validate", "-conf", corefile.Main, "-overlay", s.dnsOverlay(ctx))
	_, reason, rejected := strings.Cut(output, corefile.Rejected)
	if err == nil && status == 0 {
		return passed("CoreDNS would start with them")
	} else if !rejected {
		// Another image has no -validate, and ours looks up no forwarder's name for it. The log has the last real try.
		if reason, rejected = failedReload(health.ContainerLog(s.Machine, containers[i].LogPath)); !rejected {
			return Finding{}
		}
	}
	name := customDNS
	if strings.Contains(reason, corefile.Main+":") {
		name = builtin.DNSName
		if settings, _ := s.builtins(); settings.Cluster.KeepsCorefile {
			name = builtin.KubeadmDNS
		}
	}
	return failure("CoreDNS cannot start with the ConfigMap "+name+": "+health.Quote(reason),
		"correct it with `kubectl -n kube-system edit configmap "+name+"`, or in the manifest that it comes from")
}

// dnsOverlay returns the ConfigMaps as the cluster has them. An edit takes over a minute to reach the pod's files.
func (s *Subject) dnsOverlay(ctx context.Context) string {
	overlay := corefile.Overlay{}
	err := s.withAPI(ctx, func(ctx context.Context, client *kube.Client) error {
		for dir, name := range map[string]string{corefile.MainDir: builtin.DNSName, corefile.CustomDir: customDNS} {
			found, err := client.ConfigMaps(metav1.NamespaceSystem).Find(ctx, name)
			if err != nil {
				return err
			} else if found == nil {
				if name == customDNS {
					overlay[dir] = nil
				}
				continue
			}
			overlay[dir] = map[string]string{}
			maps.Copy(overlay[dir], found.Data)
			for key, data := range found.BinaryData {
				overlay[dir][key] = string(data)
			}
		}
		return nil
	})
	text, _ := json.Marshal(overlay) // It has only strings.
	if err != nil || len(text) > maxOverlay {
		return ""
	}
	return string(text)
}

func failedReload(log []string) (reason string, failed bool) {
	for _, line := range slices.Backward(log) {
		if strings.Contains(line, "Reloading complete") {
			break
		}
		for _, mark := range []string{"Corefile changed but reload failed: ", "[ERROR] " + corefile.LeftOut} {
			if _, reason, failed = strings.Cut(line, mark); failed {
				return reason, true
			}
		}
	}
	return "", false
}
