package fakenode

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"hyperpack/internal/node/machine"
)

const (
	containerdSocket = "/run/containerd/containerd.sock"
	criPlugin        = "io.containerd.grpc.v1.cri"
)

// Containerd is how the node's containerd is set up. It reads its files as 1.7 does, with Debian's defaults.
type Containerd struct {
	// Config is the file that its unit names, if any.
	Config string
	// Ignores makes the daemon, unlike `config dump`, take no notice of its files.
	Ignores bool

	invocation int
	// labels holds a value for each "IMAGE KEY".
	labels map[string]string
}

type criSettings struct {
	Sandbox  string `toml:"sandbox_image"`
	Registry struct {
		ConfigPath string `toml:"config_path"`
	} `toml:"registry"`
	CNI struct {
		BinDir  string `toml:"bin_dir"`
		ConfDir string `toml:"conf_dir"`
	} `toml:"cni"`
	Containerd struct {
		Runtimes map[string]criHandler `toml:"runtimes"`
	} `toml:"containerd"`
}

type criHandler struct {
	Type    string                       `toml:"runtime_type"`
	Options struct{ SystemdCgroup bool } `toml:"options"`
}

type containerdFile struct {
	Version int                     `toml:"version"`
	Imports []string                `toml:"imports"`
	Plugins map[string]*criSettings `toml:"plugins"`
}

func (n *Node) installContainerd() {
	n.Containerd.labels = map[string]string{}
	n.Installed["ctr"] = n.ctr
	n.Installed["containerd"] = func(command machine.Command) (string, error) {
		config, _ := strings.CutPrefix(strings.Join(command.Args[1:len(command.Args)-2], ""), "--config=")
		settings, err := n.readContainerd(config)
		if err != nil {
			return "", err
		}
		dump, err := toml.Marshal(containerdFile{Version: 2, Plugins: map[string]*criSettings{criPlugin: &settings}})
		return string(dump), err
	}
	n.Installed["systemctl"] = func(machine.Command) (string, error) {
		if n.Containerd.Config == "" {
			return "ExecStart={ path=/usr/bin/containerd ; argv[]=/usr/bin/containerd ; ignore_errors=no }\n", nil
		}
		return "ExecStart={ path=/usr/bin/containerd ; argv[]=/usr/bin/containerd --config ${CONFIG} ; ignore_errors=no }\n" +
			"Environment=CONFIG=" + n.Containerd.Config + "\n", nil
	}
	n.startContainerd()
}

// readContainerd returns the CRI section of the last file that has one.
func (n *Node) readContainerd(config string) (settings criSettings, err error) {
	for pending := []string{cmp.Or(config, "/etc/containerd/config.toml")}; len(pending) > 0; pending = pending[1:] {
		var file containerdFile
		if err := toml.Unmarshal([]byte(n.Text(pending[0])), &file); err != nil {
			return settings, fmt.Errorf("containerd: failed to load TOML: %s: %w", pending[0], err)
		}
		if section := file.Plugins[criPlugin]; section != nil {
			settings = *section
		}
		for _, pattern := range file.Imports {
			if !path.IsAbs(pattern) {
				pattern = path.Join(path.Dir(pending[0]), pattern)
			}
			pending = append(pending, n.Glob(pattern)...)
		}
	}
	settings.Sandbox = cmp.Or(settings.Sandbox, "registry.k8s.io/pause:3.8")
	settings.CNI.BinDir, settings.CNI.ConfDir = cmp.Or(settings.CNI.BinDir, "/usr/lib/cni"), cmp.Or(settings.CNI.ConfDir, "/etc/cni/net.d")
	if settings.Containerd.Runtimes == nil {
		settings.Containerd.Runtimes = map[string]criHandler{"runc": {Type: "io.containerd.runc.v2"}}
	}
	return settings, nil
}

// simulateContainerd has a daemon that was just started read its files.
func (n *Node) simulateContainerd() {
	if u := n.unit(runtimeUnit); u.active && u.invocation != n.Containerd.invocation {
		n.Containerd.invocation = u.invocation
		n.Write(containerdSocket, "")
		n.startContainerd()
	}
}

func (n *Node) startContainerd() {
	settings, err := n.readContainerd(n.Containerd.Config)
	if err != nil || n.Containerd.Ignores {
		return
	}
	config := machine.RuntimeConfig{SandboxImage: settings.Sandbox}
	config.CNI.BinDir, config.CNI.ConfDir = settings.CNI.BinDir, settings.CNI.ConfDir
	config.Containerd.Default, config.Containerd.Runtimes = "runc", map[string]machine.RuntimeHandler{}
	for name, handler := range settings.Containerd.Runtimes {
		config.Containerd.Runtimes[name] = machine.RuntimeHandler{Type: handler.Type, Options: handler.Options}
	}
	n.RuntimeConfig = config
}

// RestartContainerd has it read its files, as its operator would after an edit.
func (n *Node) RestartContainerd() {
	defer n.enter()()
	n.serial++
	u := n.unit(runtimeUnit)
	u.active, u.invocation, u.started = true, n.serial, n.now
	n.simulateContainerd()
}
