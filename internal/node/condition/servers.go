package condition

import (
	"context"
	"fmt"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/balancer"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/runtime/health"
)

func failureOfServer(fault *health.Fault) Finding {
	return failure(fault.Summary(), fault.Remedy+"; see `"+fault.Log+"`")
}

func probeCrashLoops(ctx context.Context, s *Subject) Finding {
	// Servers come after those that they need, so the first explains the rest.
	for _, server := range s.servers() {
		if server.Looping() {
			return failureOfServer(server.Fault(ctx, s.Machine, s.Node))
		}
	}
	return passed("no server keeps exiting")
}

func probeServers(ctx context.Context, s *Subject) Finding {
	var parts []Part
	var first *health.Fault
	for _, server := range s.servers() {
		if server.LeftOff() {
			continue
		}
		part := Part{Name: server.Name, Form: string(server.Form), Restarts: server.Restarts}
		if server.Name == component.Balancer {
			// A balancer that does not answer has a problem already.
			part.APIServers, _ = balancer.Ask(ctx, s.Machine)
		}
		if server.Problem != nil || server.Looping() {
			fault := server.Fault(ctx, s.Machine, s.Node)
			if part.Problem, part.Log = fault.Summary(), fault.Log; first == nil {
				first, part.Remedy = fault, fault.Remedy
			}
		}
		parts = append(parts, part)
	}
	f := passed("each is up and ready")
	if first != nil {
		f = failureOfServer(first)
	}
	f.Parts = parts
	return f
}

// probeSteady fails until each server has stayed up for a while.
func probeSteady(ctx context.Context, s *Subject) Finding {
	if err := s.watch.Steady(ctx); err != nil {
		return failure(err.Error(), "see `hyperkube node status`")
	}
	return Finding{}
}

// probeNode judges the Node as the cluster sees it.
func probeNode(ctx context.Context, s *Subject) Finding {
	f := judgeNode(ctx, s)
	f.Parts = []Part{{Name: s.Node.Name, Form: "Node"}}
	if f.Level == Fail {
		f.Parts[0].Problem, f.Parts[0].Remedy = f.Detail, f.Remedy
	}
	return f
}

func judgeNode(ctx context.Context, s *Subject) Finding {
	node, err := s.registered()
	if err != nil && s.verdict == Started {
		// The wait reads the logs only once, at its end.
		return failure(err.Error(), "see `journalctl -u kubelet`")
	} else if err != nil {
		return failureOfServer(health.Unregistered(ctx, s.Machine, s.Node, err))
	}
	if reported := node.Status.NodeInfo.KubeletVersion; s.verdict == Started && reported != s.Slot.Release.Version {
		return failure(fmt.Sprintf("the kubelet reports %s, not %s", reported, s.Slot.Release.Version),
			"`systemctl cat kubelet` shows which program it runs")
	}
	f := passed("%s is Ready", node.Name)
	if err := kube.NotReady(node); err != nil {
		f = failure("the node is "+err.Error(), health.Remedy(err.Error(), "see `journalctl -u kubelet`"))
		// Another CNI may be waiting for set-up to finish.
		if !s.bridged() && s.verdict == Started {
			return Finding{}
		} else if !s.bridged() && s.verdict != Status {
			f.Level = Warn
		}
	} else if err := health.Pressure(node); err != nil {
		f = failure(err.Error(), "make room on the disk or in memory; `kubectl describe node "+node.Name+"` says which")
		if s.verdict == Started {
			f.Level = Warn
		}
	}
	return f
}

// probeTrialPod starts a pod with no container. Another CNI would look for that pod in the API, so it is left out.
func probeTrialPod(ctx context.Context, s *Subject) Finding {
	// A runtime takes a moment to notice a new network.
	const tries, pause = 4, time.Second
	driver, err := cri.CgroupDriver(ctx, s.Machine, s.Runtime)
	if err != nil {
		return failure(err.Error(), "see `journalctl -u "+s.Runtime.Service()+"`")
	}
	for try := 1; ; try++ {
		err = s.Runtime.On(s.Machine).TrySandbox(ctx, machine.Sandbox{HostNetwork: !s.bridged(), SystemdCgroups: driver == "systemd"})
		if err == nil {
			return Finding{}
		}
		if try == tries || s.Clock.Sleep(ctx, pause) != nil {
			return failure("no pod can start: "+health.Quote(err.Error())+"\n  Log:    journalctl -u "+s.Runtime.Service(),
				health.Remedy(err.Error(), "correct what that names in the settings of "+s.Runtime.Name)).fatalIf(true)
		}
	}
}
