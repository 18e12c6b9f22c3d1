package monitor

import (
	"context"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
)

// nodeTargets is read anew each round, since set-up may have changed the node.
func nodeTargets(m *machine.Machine) ([]target, error) {
	node, err := state.Read(m)
	if err != nil {
		return nil, err
	}
	runtime := cri.Of(node)
	targets := runtimeTargets(m, runtime)
	serving := targets[len(targets)-1].name
	if kubelet, runs := node.Server(component.Kubelet); runs {
		targets = append(targets, unitTarget(m, kubelet.Name, kubelet.Unit, serving, probeURL(m, kubelet.Live)))
	}
	if relay, runs := node.Server(component.Balancer); runs {
		targets = append(targets, unitTarget(m, relay.Name, relay.Unit, "", probeURL(m, relay.Live)))
	}
	proxy, runs := node.Server(component.Proxy)
	switch {
	case runs && proxy.Unit != "":
		targets = append(targets, unitTarget(m, proxy.Name, proxy.Unit, "", probeURL(m, proxy.Live)))
	case runs:
		targets = append(targets, proxyPodTarget(m, runtime, serving, proxy.Live))
	case desired.ProfileOf(node).ByKubeadm:
		c, err := component.Find(component.Proxy)
		if err != nil {
			return nil, err
		}
		targets = append(targets, proxyPodTarget(m, runtime, serving, c.Server.Health.URL(c.Server.Health.Live)))
	}
	return targets, nil
}

// runtimeTargets ends with the one that serves the kubelet. Docker does so through a second daemon,
// and either may hang.
func runtimeTargets(m *machine.Machine, runtime cri.Runtime) []target {
	answers := runtime.Ping(m)
	if runtime.Name != cri.Docker {
		return []target{unitTarget(m, runtime.Name, runtime.Unit(), "", answers)}
	}
	engineAnswers := func(ctx context.Context) error {
		_, err := m.Run(ctx, "docker", "ps", "--quiet")
		return err
	}
	return []target{
		unitTarget(m, cri.Docker, runtime.Unit(), "", engineAnswers),
		unitTarget(m, "cri-dockerd", cri.DockerShimUnit, cri.Docker, answers),
	}
}

func probeURL(m *machine.Machine, url string) func(context.Context) error {
	return func(ctx context.Context) error { return health.Probe(ctx, m, url) }
}

func unitTarget(m *machine.Machine, name, unit, needs string, probe func(context.Context) error) target {
	return target{
		name: name, needs: needs, probe: probe,
		instance: func(ctx context.Context) (instance, error) {
			shown, err := m.Units.Show(ctx, unit)
			if err != nil || shown.Masked || shown.State == "inactive" {
				return instance{}, err
			}
			return instance{"run " + shown.Invocation, []int{shown.MainPID}}, nil
		},
		restart: func(ctx context.Context) error { return m.RestartHung(ctx, unit) },
	}
}

// proxyPodTarget is kube-proxy as a static pod or as kubeadm's DaemonSet. The kubelet replaces a pod
// that is removed.
func proxyPodTarget(m *machine.Machine, runtime cri.Runtime, needs, url string) target {
	var found machine.Pod
	return target{
		name: component.Proxy, needs: needs, probe: probeURL(m, url),
		instance: func(ctx context.Context) (instance, error) {
			containers, err := runtime.On(m).SystemContainers(ctx)
			// Only a container that runs can hang. One that has not started yet, or has exited, is the kubelet's.
			var run instance
			for _, c := range containers {
				if c.Running && (c.Pod.Labels["component"] == component.Proxy || c.Pod.Labels["k8s-app"] == component.Proxy) {
					found, run.id = c.Pod, c.ID
				}
			}
			for _, process := range health.Processes(m, component.Proxy) {
				run.pids = append(run.pids, process.PID)
			}
			return run, err
		},
		restart: func(ctx context.Context) error { return runtime.On(m).RemovePods(ctx, []machine.Pod{found}) },
	}
}
