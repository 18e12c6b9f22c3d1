package setup

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/cri"
	"hyperpack/internal/node/host"
	"hyperpack/internal/node/record"
)

// runServers writes the plan's files, and leaves each server running from them in exactly one form.
func (s *Setup) runServers(ctx context.Context) error {
	changes, err := s.plan.Changes("/")
	if err != nil {
		return err
	}
	s.node = s.record()
	if err := s.stopOldForms(ctx, changes); err != nil {
		return err
	}
	// Listed before the manifests are written, so that these are the pods of the old ones.
	pods, err := s.runtime().Endpoint.Pods(ctx)
	if err != nil {
		return err
	}
	if err := changes.Apply("/"); err != nil {
		return err
	}
	s.applyKernelSettings(ctx)

	var restart []string
	var outdated []cri.Pod
	for _, server := range s.node.Servers {
		if s.before != nil {
			if old, ran := s.before.Server(server.Name); ran && old.Inputs == server.Inputs {
				continue
			}
			s.Notef("restarting %s", server.Name)
		}
		if server.Unit != "" {
			restart = append(restart, server.Unit)
		} else {
			// The kubelet would miss a new kubeconfig, and the old pod would pass for the new one's health.
			outdated = append(outdated, s.node.PodsOf(pods, server.Name)...)
		}
	}
	if err := s.runtime().Endpoint.RemovePods(ctx, outdated); err != nil {
		return err
	}
	// Even if a start fails, the next try must not restart the rest again.
	return errors.Join(s.startUnits(ctx, restart), s.node.Write(), s.startHelpers(ctx))
}

// stopOldForms returns when no unit or static pod runs that the plan lacks.
func (s *Setup) stopOldForms(ctx context.Context, changes *render.Changes) error {
	var units, pods []string
	for _, c := range component.Servers() {
		// A unit that we never started is the operator's: an etcd of their own, say.
		if _, planned := s.plan.Server(c.Name); (planned || s.ran(c.Name)) && !slices.Contains(s.plan.Units(), c.Unit()) {
			units = append(units, c.Unit())
		}
	}
	stopped, err := host.TurnOff(ctx, units...)
	if err != nil {
		return err
	}
	if len(stopped) > 0 {
		s.Notef("stopped %s", strings.Join(stopped, ", "))
	}
	if err := (&render.Changes{Remove: changes.Remove}).Apply("/"); err != nil {
		return err
	}
	for _, c := range component.Servers() {
		if c.HasImage && !host.Exists(c.ManifestFile()) {
			pods = append(pods, c.Name)
		}
	}
	// Removed until none is left, since the kubelet may start one again before it sees its manifest go.
	return host.Poll(ctx, s.Timeout, func(ctx context.Context) error {
		all, err := s.runtime().Endpoint.Pods(ctx)
		var left []cri.Pod
		for _, name := range pods {
			left = append(left, s.node.PodsOf(all, name)...)
		}
		if err != nil || len(left) == 0 {
			return err
		}
		return errors.Join(fmt.Errorf("the old static pod %s does not stop", left[0].Name), s.runtime().Endpoint.RemovePods(ctx, left))
	})
}

func (s *Setup) ran(name string) bool {
	if s.before == nil {
		return false
	}
	_, ran := s.before.Server(name)
	return ran
}

func (s *Setup) startUnits(ctx context.Context, restart []string) error {
	// Every time, since removing a package disables the units and leaves our record as it was.
	enable := slices.Concat([]string{"enable"}, s.plan.Units(), []string{installtree.ImagesUnit, installtree.MonitorUnit})
	if !s.releaseChanged() && len(restart) == 0 {
		// Having systemd read the units anew is the slow part.
		enable = append(enable, "--no-reload")
	}
	err := host.Systemctl(ctx, enable...)
	if err == nil && len(restart) > 0 {
		err = host.Systemctl(ctx, append([]string{"restart"}, restart...)...)
	}
	if err == nil {
		err = host.Systemctl(ctx, append([]string{"start"}, s.plan.Units()...)...)
	}
	return err
}

func (s *Setup) releaseChanged() bool { return s.before == nil || s.before.Tag != s.node.Tag }

func (s *Setup) startHelpers(ctx context.Context) error {
	verb, units := "start", []string{installtree.MonitorUnit}
	if s.releaseChanged() {
		verb = "restart"
	}
	if s.node.Mode == kubeenv.Kubeadm {
		units = append(units, installtree.NetworkUnit)
	}
	return host.Systemctl(ctx, append([]string{verb, "--no-block"}, units...)...)
}

func (s *Setup) record() *record.Node {
	settings, release := &s.plan.Settings, s.Slot.Release
	node := &record.Node{
		Tag: release.Tag, Kubernetes: release.Kubernetes, Etcd: release.Etcd, Mode: settings.Mode, ControlPlane: settings.ControlPlane,
		Name: settings.NodeName, APIServer: s.plan.APIServer(), RuntimeEndpoint: settings.RuntimeEndpoint, NoBridge: settings.NoBridge,
	}
	if settings.ControlPlane && len(settings.EtcdServers) == 0 {
		node.EtcdDataDir = settings.EtcdDataDir
	}
	if s.before != nil {
		node.DNS = s.before.DNS
	}
	for _, planned := range s.plan.Servers {
		server := record.Server{Name: planned.Name, Unit: planned.Unit, Inputs: s.inputs(planned)}
		if health := planned.Health; health.Port != 0 {
			server.Live, server.Ready = health.URL(health.Live), health.URL(health.Live)
			if health.Ready != "" {
				server.Ready = health.URL(health.Ready)
			}
		}
		node.Servers = append(node.Servers, server)
	}
	return node
}

// inputs digests what a server reads when it starts: its program, its generated files, and the
// operator's files and credentials under /etc that its unit or flags name.
func (s *Setup) inputs(server render.Server) string {
	hash := sha256.New()
	fmt.Fprintln(hash, s.Slot.Platform().BinarySHA256)
	for _, file := range s.plan.Files {
		if file.Component == server.Name {
			fmt.Fprintf(hash, "%s %q\n", file.Path, file.Data)
		}
	}
	var paths []string
	if server.Unit != "" {
		paths = []string{"/" + installtree.UnitDir + "/" + server.Unit, "/etc/default/" + server.Name, "/etc/sysconfig/" + server.Name, component.ConfigDir + "/config"}
	}
	for _, flag := range server.Flags {
		switch {
		case flag.Value == component.BootstrapKubeconfig:
		case flag.Value == component.KubeletKubeconfig && s.plan.Settings.Mode == kubeenv.Kubeadm:
			// kubeadm restarts the kubelet when it writes this file.
		case flag.Value == component.KubeletKubeconfig && !s.plan.Settings.ControlPlane:
			// A worker's kubelet writes this file itself.
			fmt.Fprintln(hash, s.plan.APIServer())
		case flag.Value == component.KubeletDropInDir:
			dropIns, _ := filepath.Glob(flag.Value + "/*.conf")
			paths = append(paths, dropIns...)
		case strings.HasPrefix(flag.Value, "/etc/"):
			paths = append(paths, flag.Value)
		}
	}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			data, _ := os.ReadFile(path)
			fmt.Fprintf(hash, "%s %q\n", path, data)
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}
