// Package reset takes a machine out of its cluster, and leaves the release and the operator's files.
package reset

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/kubeadm"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/pki"
	"hyperpack/internal/node/podnet"
	"hyperpack/internal/node/record"
)

const (
	kubeletDir = "/var/lib/kubelet"
	// KeptKubeEnv is where the kube-env goes, so that the node does not set itself up again at once.
	KeptKubeEnv = component.KubeEnvFile + ".reset"
	podsLimit   = 2 * time.Minute
)

// Reset is what there is to remove.
type Reset struct {
	// Data lists the folders whose loss cannot be undone.
	Data []string

	release *releaseinfo.Release
	files   []string
	// spared lists the units that are the operator's to run.
	spared []string
}

// Plan finds what a reset would remove. It also works on a node whose set-up failed.
func Plan(m *machine.Machine, release *releaseinfo.Release) (*Reset, error) {
	node, _ := record.ReadIfAny(m)
	if node == nil {
		node = &record.Node{}
		if env, err := kubeenv.Read(m.Path(component.KubeEnvFile)); err == nil {
			if plan, err := render.Node(release, env, render.Host{}); err == nil && env.ControlPlane && len(plan.Settings.EtcdServers) == 0 {
				node.EtcdDataDir = plan.Settings.EtcdDataDir
			}
		}
	}
	r := &Reset{release: release, files: append(pki.Files(node.EtcdDataDir != ""),
		component.BootstrapKubeconfig, kubeadm.ConfigFile, record.InterruptedMark)}
	generated, err := render.Generated(m.Root)
	if err != nil {
		return nil, err
	}
	for _, file := range generated {
		r.files = append(r.files, file.Path)
	}
	for _, c := range component.Servers() {
		if node.Mode == kubeenv.Kubeadm && c.Server.ControlPlane && (c.Name != component.Etcd || node.EtcdDataDir != "") {
			r.files = append(r.files, c.ManifestFile())
		}
	}
	data := []string{etcd.SnapshotDir}
	if node.EtcdDataDir != "" {
		data = append(data, filepath.Join(node.EtcdDataDir, "member"))
	} else {
		r.spared = []string{component.Etcd + ".service"}
	}
	r.Data = slices.DeleteFunc(data, func(path string) bool { return !m.Exists(path) })
	return r, nil
}

// StopSetup ends a set-up that is under way, which would hold the node's lock.
func StopSetup(ctx context.Context, m *machine.Machine) error {
	return m.Units.Do(ctx, "stop", installtree.StartUnit, installtree.ConfigureUnit)
}

// Run stops everything, then removes it. The caller has called StopSetup and holds the node's lock.
func (r *Reset) Run(ctx context.Context, m *machine.Machine) error {
	units := slices.DeleteFunc(installtree.Units(r.release), func(unit string) bool { return unit == installtree.StartUnit || slices.Contains(r.spared, unit) })
	for _, name := range units {
		unit, err := m.Units.Show(ctx, name)
		if err == nil && unit.Exists && unit.On() {
			err = m.Units.Do(ctx, "disable", "--now", name)
		}
		if err != nil {
			return err
		}
	}
	if err := removePods(ctx, m); err != nil {
		return fmt.Errorf("removing the pods: %w; start the runtime and try again", err)
	}
	if err := os.Rename(m.Path(component.KubeEnvFile), m.Path(KeptKubeEnv)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if r.release.Has(component.Proxy) {
		if _, err := m.RunComponent(ctx, nil, component.Proxy, "--cleanup"); err != nil {
			m.Notef("warning: some of kube-proxy's rules may stay until the next boot: %.300s", err)
		}
	}
	if err := m.Apply(ctx, podnet.Teardown(ctx, m)...); err != nil {
		return err
	}
	if err := emptyKubeletDir(m); err != nil {
		return err
	}
	for _, path := range slices.Concat(r.files, r.Data) {
		if err := os.RemoveAll(m.Path(path)); err != nil {
			return err
		}
	}
	if err := record.Forget(m); err != nil {
		return err
	}
	return m.Units.Do(ctx, "start", installtree.StartUnit)
}

func removePods(ctx context.Context, m *machine.Machine) error {
	runtime, err := record.Runtime(m)
	if err != nil || !m.Exists(runtime.Endpoint.Socket()) && !m.Exists(kubeletDir+"/pods") {
		// No pod ever ran here.
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, podsLimit)
	defer cancel()
	pods, err := runtime.On(m).Pods(ctx)
	if err != nil {
		return err
	}
	return runtime.On(m).RemovePods(ctx, pods)
}

// emptyKubeletDir unmounts the pods' volumes first, or removing would reach into them.
func emptyKubeletDir(m *machine.Machine) error {
	dir, err := filepath.EvalSymlinks(m.Path(kubeletDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	for {
		table, err := m.ReadFile("/proc/self/mounts")
		if err != nil {
			return err
		}
		points := mountsBelow(string(table), dir)
		if len(points) == 0 {
			break
		}
		if err := m.Kernel.Unmount(points[len(points)-1]); err != nil {
			return fmt.Errorf("unmounting %s: %w; unmount it yourself and try again", points[len(points)-1], err)
		}
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		// These are the operator's: registry credentials, seccomp profiles and volume drivers.
		if !slices.Contains([]string{"config.json", "seccomp", filepath.Base(component.VolumePluginDir)}, entry.Name()) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

// unescape reads the kernel's spelling of a mount point.
var unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// mountsBelow lists the mount points inside dir, in the order of the kernel's table.
func mountsBelow(table, dir string) (points []string) {
	for line := range strings.Lines(table) {
		fields := strings.Split(line, " ")
		if len(fields) < 2 {
			continue
		}
		if point := unescape.Replace(fields[1]); strings.HasPrefix(point, dir+"/") {
			points = append(points, point)
		}
	}
	return points
}
