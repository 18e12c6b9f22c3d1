package monitor

import (
	"context"
	"errors"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/cri"
	"hyperpack/internal/node/host"
	"hyperpack/internal/node/pki"
	"hyperpack/internal/node/record"
)

// nodeTargets is read anew each round, since set-up may have changed the node.
func nodeTargets(now func() time.Time) ([]target, error) {
	node, err := record.Read()
	if err != nil {
		return nil, err
	}
	runtime := node.Runtime()
	targets := []target{unitTarget(runtime.Name, runtime.Unit(), runtime.Endpoint.Ping)}
	if kubelet, runs := node.Server(component.Kubelet); runs {
		t := unitTarget(kubelet.Name, kubelet.Unit, probeURL(kubelet.Live))
		t.needs = runtime.Name
		targets = append(targets, t)
	}
	proxy, runs := node.Server(component.Proxy)
	switch {
	case runs && proxy.Unit != "":
		targets = append(targets, unitTarget(proxy.Name, proxy.Unit, probeURL(proxy.Live)))
	case runs:
		targets = append(targets, proxyPodTarget(runtime, proxy.Live))
	case node.Mode == kubeenv.Kubeadm:
		c, err := component.Find(component.Proxy)
		if err != nil {
			return nil, err
		}
		targets = append(targets, proxyPodTarget(runtime, c.Server.Health.URL(c.Server.Health.Live)))
	}
	return append(targets, setupTarget(node, now)), nil
}

func probeURL(url string) func(context.Context) error {
	return func(ctx context.Context) error { return record.Probe(ctx, url) }
}

func unitTarget(name, unit string, probe func(context.Context) error) target {
	return target{
		name: name, probe: probe,
		instance: func(ctx context.Context) (string, error) {
			shown, err := host.ShowUnit(ctx, unit)
			if err != nil || shown.State == "inactive" {
				return "", err
			}
			return "run " + shown.Invocation, nil
		},
		restart: func(ctx context.Context) error { return host.RestartHung(ctx, unit) },
	}
}

// proxyPodTarget is kube-proxy as a static pod or as kubeadm's DaemonSet. The kubelet replaces a pod
// that is removed.
func proxyPodTarget(runtime cri.Runtime, url string) target {
	var found cri.Pod
	return target{
		name: component.Proxy, needs: runtime.Name, probe: probeURL(url),
		instance: func(ctx context.Context) (string, error) {
			pods, err := runtime.Endpoint.Pods(ctx)
			for _, pod := range pods {
				isProxy := pod.Labels["component"] == component.Proxy || pod.Labels["k8s-app"] == component.Proxy
				if pod.Running && pod.Namespace == "kube-system" && isProxy {
					found = pod
				}
			}
			return found.ID, err
		},
		restart: func(ctx context.Context) error { return runtime.Endpoint.RemovePods(ctx, []cri.Pod{found}) },
	}
}

// setupTarget runs set-up again on a node that would otherwise have to be rebooted for it.
func setupTarget(node *record.Node, now func() time.Time) target {
	return target{
		name:     "set-up",
		instance: func(context.Context) (string, error) { return "the only one", nil },
		probe: func(context.Context) error {
			if host.Exists(record.InterruptedMark) {
				return errors.New("an install was interrupted")
			}
			if !node.ControlPlane || node.Mode == kubeenv.Kubeadm {
				return nil
			}
			return pki.Expiring("/", now(), pki.RenewBefore/2, false, node.RunsEtcd())
		},
		restart: func(ctx context.Context) error {
			return host.Systemctl(ctx, "restart", "--no-block", installtree.ConfigureUnit)
		},
	}
}
