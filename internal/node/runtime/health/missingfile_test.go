package health

import (
	"strings"
	"testing"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/testkit/runningnode"
)

func TestAFlagThatNamesAMissingFileEndsTheWaitEarly(t *testing.T) {
	const file = "/etc/site/scheduler.yaml"
	for name, c := range map[string]struct{ named, appears, early bool }{
		"it stays missing": {true, false, true}, "it appears": {true, true, false}, "the kube-env does not name it": {false, false, false},
	} {
		n := runningnode.New(t, "")
		if c.named {
			n.Write(component.KubeEnvFile, "KUBE_SCHEDULER_ARGS: --config="+file)
		}
		// Outside kube-system the stand-in kubelet gives the pod no container, as a real one does if it cannot mount.
		n.Write(component.ManifestDir+"/"+component.Scheduler+".yaml",
			"{metadata: {name: kube-scheduler}, spec: {volumes: [{name: config, hostPath: {type: File, path: "+file+"}}]}}")
		took, err := await(n, func(passed time.Duration) {
			if c.appears && passed > longestDown/2 {
				n.Write(file, "")
			}
		})
		if c.early {
			wantError(t, err, "the pod of kube-scheduler cannot start: "+file+" does not exist", "KUBE_SCHEDULER_ARGS")
		}
		if err == nil || (took < limit) != c.early || strings.Contains(err.Error(), file) != c.early {
			t.Errorf("%s: after %s: %v", name, took, err)
		}
	}
}
