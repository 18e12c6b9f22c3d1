package desired

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// capacity takes the node's record, which is nil on a new node.
func capacity(m *machine.Machine, before *state.Node) render.Capacity {
	var kibibytes int
	_, _ = fmt.Sscanf(m.Text("/proc/meminfo"), "MemTotal: %d", &kibibytes) // 0 stands for unknown.
	settings := map[string]json.RawMessage{}
	for _, dropIn := range slices.Concat(m.Glob(component.KubeletDropInDir+"/*.conf"), m.Glob(component.KubeletDropInDir+"/*/*.conf")) {
		// A file that is not YAML stops the kubelet, which then says why.
		_ = yaml.Unmarshal([]byte(m.Text(dropIn)), &settings)
	}
	return render.Capacity{
		Reserves: before == nil || before.Reserves, MemoryMiB: kibibytes >> 10, InhibitDelay: inhibitDelay(m),
		KubeletKeys: slices.Sorted(maps.Keys(settings)), KubeletFlags: state.UnitFlags(m, component.Kubelet, false),
	}
}

// inhibitDelay returns logind's InhibitDelayMaxSec as it would be without our file, or 0 for its short default.
func inhibitDelay(m *machine.Machine) (delay time.Duration) {
	// Drop-ins count in the order of their names, and one hides those of its name in the folders before it here.
	byName := map[string]string{"": "/etc/systemd/logind.conf"}
	for _, dir := range []string{"/usr/lib", "/usr/local/lib", "/run", "/etc"} {
		for _, file := range m.Glob(dir + "/systemd/logind.conf.d/*.conf") {
			byName[path.Base(file)] = file
		}
	}
	delete(byName, path.Base(render.LogindFile))
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		for line := range strings.Lines(m.Text(byName[name])) {
			if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "InhibitDelayMaxSec" {
				delay = timeSpan(value)
			}
		}
	}
	return delay
}

// timeSpan reads the usual forms of systemd's, and returns 0 for any other.
func timeSpan(text string) time.Duration {
	text = strings.NewReplacer("minutes", "m", "minute", "m", "min", "m", "seconds", "s", "second", "s", "sec", "s").
		Replace(strings.Join(strings.Fields(text), ""))
	if text == "infinity" {
		return math.MaxInt64
	}
	span, err := time.ParseDuration(text)
	if err != nil {
		span, _ = time.ParseDuration(text + "s")
	}
	return span
}
