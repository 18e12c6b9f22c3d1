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

	"golang.org/x/sys/unix"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/host"
	"hyperpack/internal/node/kubeadm"
	"hyperpack/internal/node/pki"
	"hyperpack/internal/node/podnet"
	"hyperpack/internal/node/record"
	"hyperpack/internal/node/upgrade"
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
func Plan(release *releaseinfo.Release) (*Reset, error) {
	node, _ := record.ReadIfAny("/")
	if node == nil {
		node = &record.Node{}
		if env, err := kubeenv.Read(component.KubeEnvFile); err == nil {
			if plan, err := render.Node(release, env, render.Host{}); err == nil && env.ControlPlane && len(plan.Settings.EtcdServers) == 0 {
				node.EtcdDataDir = plan.Settings.EtcdDataDir
			}
		}
	}
	r := &Reset{release: release, files: append(pki.Files(node.EtcdDataDir != ""),
		component.BootstrapKubeconfig, kubeadm.ConfigFile, record.InterruptedMark, filepath.Join(podnet.ConfigDir, podnet.FileName), podnet.LeaseDir)}
	generated, err := render.Generated("/")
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
	data := []string{upgrade.SnapshotDir}
	if node.EtcdDataDir != "" {
		data = append(data, filepath.Join(node.EtcdDataDir, "member"))
	} else {
		r.spared = []string{component.Etcd + ".service"}
	}
	r.Data = slices.DeleteFunc(data, func(path string) bool { return !host.Exists(path) })
	return r, nil
}

// StopSetup ends a set-up that is under way, which would hold the node's lock.
func StopSetup(ctx context.Context) error {
	return host.Systemctl(ctx, "stop", installtree.StartUnit, installtree.ConfigureUnit)
}

// Run stops everything, then removes it. The caller has called StopSetup and holds the node's lock.
func (r *Reset) Run(ctx context.Context, notef host.Notef) error {
	units := slices.DeleteFunc(installtree.Units(r.release), func(unit string) bool { return unit == installtree.StartUnit || slices.Contains(r.spared, unit) })
	if _, err := host.TurnOff(ctx, units...); err != nil {
		return err
	}
	if err := removePods(ctx); err != nil {
		return fmt.Errorf("removing the pods: %w; start the runtime and try again", err)
	}
	if err := os.Rename(component.KubeEnvFile, KeptKubeEnv); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if r.release.Has(component.Proxy) {
		if _, err := (host.Command{Path: host.Self, Args: []string{component.Proxy, "--cleanup"}}).Run(ctx); err != nil {
			notef("warning: some of kube-proxy's rules may stay until the next boot: %.300s", err)
		}
	}
	if host.Exists(filepath.Join(podnet.ConfigDir, podnet.FileName)) && host.Exists("/sys/class/net/"+podnet.Device) {
		if _, err := host.Run(ctx, "ip", "link", "delete", podnet.Device); err != nil {
			notef("warning: %v", err)
		}
	}
	if err := emptyKubeletDir(); err != nil {
		return err
	}
	for _, path := range slices.Concat(r.files, r.Data) {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	if err := record.Forget(); err != nil {
		return err
	}
	return host.Systemctl(ctx, "start", installtree.StartUnit)
}

func removePods(ctx context.Context) error {
	runtime, err := record.Runtime()
	if err != nil || !host.Exists(runtime.Endpoint.Socket()) && !host.Exists(kubeletDir+"/pods") {
		// No pod ever ran here.
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, podsLimit)
	defer cancel()
	pods, err := runtime.Endpoint.Pods(ctx)
	if err != nil {
		return err
	}
	return runtime.Endpoint.RemovePods(ctx, pods)
}

// emptyKubeletDir unmounts the pods' volumes first, or removing would reach into them.
func emptyKubeletDir() error {
	dir, err := filepath.EvalSymlinks(kubeletDir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	for {
		table, err := os.ReadFile("/proc/self/mounts")
		if err != nil {
			return err
		}
		points := mountsBelow(string(table), dir)
		if len(points) == 0 {
			break
		}
		if err := unix.Unmount(points[len(points)-1], unix.MNT_DETACH); err != nil {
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
