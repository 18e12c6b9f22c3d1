package images

import (
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

const pause = "example.test/pause:3"

var sandboxEdits = []struct{ name, before, after string }{
	{
		"replaces the setting, and keeps comments",
		"version = 2\n# mine\n[plugins]\n  [plugins.\"io.containerd.grpc.v1.cri\"]\n    sandbox_image = \"old\"\n    other = 1\n",
		"version = 2\n# mine\n[plugins]\n  [plugins.\"io.containerd.grpc.v1.cri\"]\n    sandbox_image = \"" + pause + "\"\n    other = 1\n",
	},
	{
		"adds to the table, with the file's line ends",
		"version = 2\r\n[plugins.'io.containerd.grpc.v1.cri'] # cri\r\n[other]\r\nsandbox_image = 1",
		"version = 2\r\n[plugins.'io.containerd.grpc.v1.cri'] # cri\r\n  sandbox_image = \"" + pause + "\"\r\n[other]\r\nsandbox_image = 1\r\n",
	},
	{
		"adds the table after its own subtables",
		"version = 2\n[plugins.\"io.containerd.grpc.v1.cri\".cni]\nbin_dir = \"/x\"\n",
		"version = 2\n[plugins.\"io.containerd.grpc.v1.cri\".cni]\nbin_dir = \"/x\"\n\n[plugins.\"io.containerd.grpc.v1.cri\"]\n  sandbox_image = \"" + pause + "\"\n",
	},
	{"version 1", "# empty\n", "# empty\n\n[plugins.cri]\n  sandbox_image = \"" + pause + "\"\n"},
}

func TestWithSandboxImage(t *testing.T) {
	for _, each := range sandboxEdits {
		if got, err := withSandboxImage(each.before, pause, false); err != nil || got != each.after {
			t.Errorf("%s: %v\n%s", each.name, err, got)
		}
	}
}

func TestWithSandboxImageForContainerd2(t *testing.T) {
	const pinned = "\n[plugins.\"io.containerd.cri.v1.images\".pinned_images]\n  sandbox = \"" + pause + "\"\n"
	for _, before := range []string{
		"# no version\n",
		"[plugins.cri]\nsandbox_image = \"old\"\n",
		"[plugins.\"io.containerd.grpc.v1.cri\"]\nother = 1\n",
		"version = 2\n[plugins.\"io.containerd.grpc.v1.cri\"]\nsandbox_image = \"old\"\n",
		"version = 3\n",
		"version = 3\n[plugins.\"io.containerd.grpc.v1.cri\"]\nsandbox_image = \"old\"\n",
		"version = 4\n",
	} {
		if got, err := withSandboxImage(before, pause, true); err != nil || got != strings.Replace(before, "old", pause, 1)+pinned {
			t.Errorf("%q became %q, %v", before, got, err)
		}
	}
}

func TestWithSandboxImageRefusesWhatItWouldBreak(t *testing.T) {
	for _, config := range []string{
		"version = ",
		"version = 2\nplugins = 1\n",
		"version = 2\nplugins = {\"io.containerd.grpc.v1.cri\" = {sandbox_image = \"old\"}}\n",
		"version = 2\ntext = '''\n[plugins.\"io.containerd.grpc.v1.cri\"]\n'''\n",
	} {
		if got, err := withSandboxImage(config, pause, false); err == nil {
			t.Errorf("%q became %q", config, got)
		}
	}
}

func FuzzWithSandboxImage(f *testing.F) {
	for _, each := range sandboxEdits {
		f.Add(each.before, false)
		f.Add(each.before, true)
	}
	f.Fuzz(func(t *testing.T, config string, containerd2 bool) {
		edited, err := withSandboxImage(config, pause, containerd2)
		if err == nil && (toml.Unmarshal([]byte(edited), &map[string]any{}) != nil || !strings.Contains(edited, pause)) {
			t.Errorf("%q became %q", config, edited)
		}
	})
}
