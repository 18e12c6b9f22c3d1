package images

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"

	"github.com/pelletier/go-toml/v2"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/cri"
	"hyperpack/internal/node/machine"
)

const containerdConfig = "/etc/containerd/config.toml"

// SandboxName returns the name under which a runtime should know the release's pause image. It is
// kubeadm's name where the image has that, since it seldom changes from one release to the next.
func SandboxName(release *releaseinfo.Release, platform *releaseinfo.Platform) string {
	for _, image := range platform.Images {
		if image.Name == releaseinfo.PauseImage && len(image.Tags) > 0 {
			if name := release.Registry + "/pause:" + release.Kubeadm.Pause; slices.Contains(image.Tags, name) {
				return name
			}
			return image.Tags[0]
		}
	}
	return ""
}

// Holds reports whether one of the archives has an image of this name.
func Holds(archives []Archive, name string) bool {
	return slices.ContainsFunc(tagsOf(imagesOf(archives)), func(tag string) bool { return fullName(tag) == fullName(name) })
}

var dockerSandboxFlag = regexp.MustCompile(`--pod-infra-container-image[= ]([^\s;]+)`)

// Sandbox returns the image that the runtime starts pods from, or "" if it does not tell.
func (l *Loader) Sandbox(ctx context.Context) (string, error) {
	switch l.runtime.Name {
	case cri.Docker:
		command, err := l.m.Run(ctx, "systemctl", "show", "--property=ExecStart", "cri-docker.service")
		if match := dockerSandboxFlag.FindStringSubmatch(command); match != nil {
			return match[1], nil
		}
		return "", err
	case cri.CRIO:
		var settings crioSettings
		err := l.dumpSettings(ctx, &settings, "crio", "config")
		return settings.CRIO.Image.PauseImage, err
	}
	config, err := l.runtime.On(l.m).Status(ctx)
	if err != nil || config.SandboxImage != "" {
		return config.SandboxImage, err
	}
	// containerd 2 keeps the setting out of its status.
	var settings struct {
		Plugins struct {
			Images struct {
				Pinned struct{ Sandbox string } `toml:"pinned_images"`
			} `toml:"io.containerd.cri.v1.images"`
		}
	}
	err = l.dumpSettings(ctx, &settings, "containerd", "config", "dump")
	return settings.Plugins.Images.Pinned.Sandbox, err
}

func (l *Loader) dumpSettings(ctx context.Context, into any, command ...string) error {
	output, err := l.m.Run(ctx, command...)
	if err != nil {
		return err
	}
	return toml.Unmarshal([]byte(output), into)
}

// EnsureSandbox points the runtime at the image of this name, unless it already uses one of the archives'.
func (l *Loader) EnsureSandbox(ctx context.Context, archives []Archive, name string) error {
	if err := l.retry(ctx, func() error { return l.await(ctx) }); err != nil {
		return err
	}
	current, err := l.Sandbox(ctx)
	if err != nil || Holds(archives, current) {
		return err
	}
	switch l.runtime.Name {
	case cri.Docker:
		return fmt.Errorf("cri-dockerd starts pods from %s, which would have to be pulled; add --pod-infra-container-image=%s to cri-docker.service",
			cmp.Or(current, "its default image"), name)
	case cri.CRIO:
		l.m.Notef("setting CRI-O's sandbox image to %s in %s", name, crioSandboxFile)
		return writeCRIOSettings(ctx, l.m, crioSandboxFile, crioImageSettings{PauseImage: name})
	}
	l.m.Notef("changing containerd's sandbox image from %s to %s in %s", current, name, containerdConfig)
	if err := l.setContainerdSandbox(ctx, name); err != nil {
		return err
	}
	if current, err = l.Sandbox(ctx); err == nil && current != name {
		return fmt.Errorf("containerd still starts pods from %s, so it reads another file than %s, or imports one; set its sandbox image to %s there", current, containerdConfig, name)
	}
	return err
}

func (l *Loader) setContainerdSandbox(ctx context.Context, name string) error {
	// A restart would break another loader's import.
	held, err := l.m.WaitForLock(ctx, machine.ImagesLock)
	if err != nil {
		return err
	}
	defer held.Close()
	// Only containerd 1 has the image in its status.
	status, err := l.runtime.On(l.m).Status(ctx)
	if err != nil {
		return err
	}
	mode := fs.FileMode(0o644)
	old, err := l.m.ReadFile(containerdConfig)
	if errors.Is(err, fs.ErrNotExist) {
		old = []byte("version = 2\n")
	} else if err != nil {
		return err
	} else if info, err := os.Stat(l.m.Path(containerdConfig)); err == nil {
		// The file may hold a registry's password.
		mode = info.Mode().Perm()
	}
	edited, err := withSandboxImage(string(old), name, status.SandboxImage == "")
	if err != nil {
		return fmt.Errorf("%s: %w; set its sandbox image to %s yourself", containerdConfig, err, name)
	}
	if backup := containerdConfig + ".before-hyperkube"; !l.m.Exists(backup) {
		if _, err := l.m.WriteFile(backup, old, mode); err != nil {
			return err
		}
	}
	if _, err := l.m.WriteFile(containerdConfig, []byte(edited), mode); err != nil {
		return err
	}
	if err := l.m.Units.Do(ctx, "restart", l.runtime.Unit()); err != nil {
		return err
	}
	return l.await(ctx)
}
