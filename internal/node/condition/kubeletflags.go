package condition

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
	"hyperpack/internal/node/runtime/health"
)

// operatorFiles may hold flags that come after those of the plan.
var operatorFiles = []string{
	"/var/lib/kubelet/kubeadm-flags.env", component.ConfigDir + "/config", component.ConfigDir + "/kubelet",
	"/etc/default/kubelet", "/etc/sysconfig/kubelet", "/etc/systemd/system/kubelet.service",
	"/usr/lib/systemd/system/kubelet.service.d/*.conf", "/run/systemd/system/kubelet.service.d/*.conf",
	"/etc/systemd/system/kubelet.service.d/*.conf",
}

var (
	commentLine = regexp.MustCompile(`(?m)^\s*[#;].*$`)
	flagWord    = regexp.MustCompile(`--([\w-]+)(?:[= ]\\?["']?([^-\s"'\\][^\s"'\\]*))?`)
)

// kubeletFlags returns the flags that the kubelet is to have, or without a plan those that it has.
func (s *Subject) kubeletFlags() flaglist.List {
	planned, _ := s.server(component.Kubelet)
	flags := slices.Clone(planned.Flags)
	if s.Plan == nil {
		for _, process := range health.Processes(s.Machine, component.Kubelet) {
			flags = append(flags, process.Flags...)
		}
	}
	for _, pattern := range operatorFiles {
		for _, file := range s.Glob(pattern) {
			for _, match := range flagWord.FindAllStringSubmatch(commentLine.ReplaceAllString(s.Text(file), ""), -1) {
				flags = append(flags, flaglist.New(match[1], cmp.Or(match[2], "true")))
			}
		}
	}
	return flags
}

// kubeletSetting returns the value of a flag, or else the JSON of a key in the kubelet's files, or "".
func (s *Subject) kubeletSetting(flag, key string) string {
	flags := s.kubeletFlags()
	if value, given := flags.Lookup(flag); given {
		return value
	}
	file, _ := flags.Lookup("config")
	dir, _ := flags.Lookup("config-dir")
	file, dir = cmp.Or(file, component.KubeletConfigFile), cmp.Or(dir, component.KubeletDropInDir)
	texts := []string{s.Text(file)}
	if s.Plan != nil {
		for _, planned := range s.Plan.Files {
			if planned.Path == file {
				texts[0] = string(planned.Data)
			}
		}
	}
	for _, dropIn := range slices.Sorted(slices.Values(append(s.Glob(dir+"/*.conf"), s.Glob(dir+"/*/*.conf")...))) {
		texts = append(texts, s.Text(dropIn))
	}
	settings := map[string]json.RawMessage{}
	for _, text := range texts {
		// A file that is not YAML stops the kubelet, which then says why.
		_ = yaml.Unmarshal([]byte(text), &settings)
	}
	return string(settings[key])
}

// kubeletTurnsOff reports whether a setting that is on by default is off.
func (s *Subject) kubeletTurnsOff(flag, key string) bool {
	on, err := strconv.ParseBool(s.kubeletSetting(flag, key))
	return err == nil && !on
}

// podResolver returns the file from which pods take their nameservers.
func (s *Subject) podResolver() string {
	return cmp.Or(strings.Trim(s.kubeletSetting("resolv-conf", "resolvConf"), `"`), "/etc/resolv.conf")
}
