package health

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
)

// missingFile returns a file that the kube-env names, and for want of which the kubelet cannot start a static pod; or "".
// Such a server never runs, so it never exits. Other files do not count, since set-up makes some of them later.
func (s State) missingFile(m *machine.Machine) string {
	c, err := component.Find(s.Name)
	var pod corev1.Pod
	if s.Form != StaticPod || !errors.Is(s.Problem, errNotStarted) || err != nil || yaml.Unmarshal([]byte(m.Text(c.ManifestFile())), &pod) != nil {
		return ""
	}
	for _, volume := range pod.Spec.Volumes {
		host := volume.HostPath
		if host == nil || host.Type == nil || *host.Type != corev1.HostPathFile || !strings.Contains(m.Text(component.KubeEnvFile), host.Path) {
			continue
		}
		if _, err := os.Stat(m.Path(host.Path)); errors.Is(err, fs.ErrNotExist) {
			return host.Path
		}
	}
	return ""
}
