package manifest

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/lib/envfile"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
)

// LogDir is the folder that log files must be in.
const LogDir = "/var/log"

// CheckLogFile refuses a log file that is not a clean path below LogDir.
func CheckLogFile(file string) error {
	if !strings.HasPrefix(file, LogDir+"/") || path.Clean(file) != file ||
		strings.ContainsFunc(file, func(r rune) bool { return r < ' ' || r == ':' }) {
		return fmt.Errorf("%q is not a file under %s; write a path such as %s/kube-proxy.log", file, LogDir, LogDir)
	}
	return nil
}

var (
	// The servers name their flags regularly enough for the name to tell that a value is a path.
	fileFlag = regexp.MustCompile(`(file|config|-certificate|-certificate-authority|-client-key|-sni-cert-key|-signing-endpoint)$`)
	// notInLabel matches what the name of a volume cannot hold.
	notInLabel = regexp.MustCompile(`[^a-z0-9]+`)
)

// flagMounts returns what the pod must see of the host for a flag to work.
func flagMounts(flag flaglist.Flag) []component.Mount {
	value := flag.Value
	if flag.Name == "tls-sni-cert-key" {
		value, _, _ = strings.Cut(value, ":")
	}
	values := []string{value}
	if flag.Name == "tls-sni-cert-key" || flag.Name == "log-outputs" {
		values = strings.Split(value, ",")
	}
	var mounts []component.Mount
	for _, value := range values {
		if !path.IsAbs(value) || strings.HasPrefix(value, "/dev/") {
			continue
		}
		switch value = path.Clean(value); {
		case strings.HasSuffix(flag.Name, "-dir"):
			mounts = append(mounts, component.Mount{Path: value, Writable: true, Create: true})
		case flag.Name == "audit-log-path" || flag.Name == "log-outputs":
			// The server rotates these, so it needs their folder.
			mounts = append(mounts, component.Mount{Path: path.Dir(value), Writable: true, Create: true})
		case strings.HasSuffix(flag.Name, "-endpoint") && fileFlag.MatchString(flag.Name):
			mounts = append(mounts, component.Mount{Path: path.Dir(value)})
		case fileFlag.MatchString(flag.Name):
			mounts = append(mounts, component.Mount{Path: value, File: true})
		}
	}
	return mounts
}

// mounts returns the table's mounts and those of the flags, less any that another covers.
func (s Server) mounts() []component.Mount {
	wanted := slices.Clone(s.Component.Server.Mounts)
	for _, flag := range s.Flags {
		wanted = append(wanted, flagMounts(flag)...)
	}
	for _, variable := range s.Environment {
		if file, names := strings.CutPrefix(variable, envfile.Variable+"="); names {
			wanted = append(wanted, component.Mount{Path: file, File: true})
		}
	}
	if s.TrustStore != "" {
		wanted = append(wanted, component.Mount{Path: s.TrustStore, File: true})
	}
	switch dir := path.Dir(s.LogFile); {
	case s.LogFile == "":
	case dir == LogDir:
		wanted = append(wanted, component.Mount{Path: s.LogFile, File: true, Writable: true, Create: true})
	default:
		// The kubelet creates a missing file, but not its folder.
		wanted = append(wanted, component.Mount{Path: dir, Writable: true, Create: true})
	}
	slices.SortStableFunc(wanted, func(a, b component.Mount) int { return strings.Compare(a.Path, b.Path) })

	var mounts []component.Mount
	for _, m := range wanted {
		if last := len(mounts) - 1; last >= 0 && mounts[last].Path == m.Path {
			mounts[last].Writable = mounts[last].Writable || m.Writable
			continue
		}
		covers := func(outer component.Mount) bool {
			return strings.HasPrefix(m.Path, outer.Path+"/") && (outer.Writable || !m.Writable)
		}
		if m.Path != "/" && !slices.ContainsFunc(mounts, covers) {
			mounts = append(mounts, m)
		}
	}
	return mounts
}

func (s Server) volumes() ([]corev1.Volume, []corev1.VolumeMount) {
	var volumes []corev1.Volume
	var mounts []corev1.VolumeMount
	for i, m := range s.mounts() {
		label := notInLabel.ReplaceAllString(strings.ToLower(path.Base(m.Path)), "-")
		name := strings.Trim(label[:min(len(label), 50)], "-")
		for name == "" || slices.ContainsFunc(volumes, func(v corev1.Volume) bool { return v.Name == name }) {
			name = strings.TrimPrefix(fmt.Sprintf("%s-%d", name, i), "-")
		}
		source := &corev1.HostPathVolumeSource{Path: m.Path, Type: hostPathType(m)}
		volumes = append(volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: source}})
		mounts = append(mounts, corev1.VolumeMount{Name: name, MountPath: m.Path, ReadOnly: !m.Writable})
	}
	return volumes, mounts
}

func hostPathType(m component.Mount) *corev1.HostPathType {
	switch {
	case m.Optional:
		return nil
	case m.File && m.Create:
		return pointer(corev1.HostPathFileOrCreate)
	case m.File:
		return pointer(corev1.HostPathFile)
	case m.Create:
		return pointer(corev1.HostPathDirectoryOrCreate)
	}
	return pointer(corev1.HostPathDirectory)
}
