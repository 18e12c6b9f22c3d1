package runtimeconfig

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// hostSettings is what a hosts.toml says of one host. CA and Client are a path, or nested lists of paths.
type hostSettings struct {
	Capabilities []string       `toml:"capabilities,omitempty"`
	CA           any            `toml:"ca,omitempty"`
	Client       any            `toml:"client,omitempty"`
	SkipVerify   *bool          `toml:"skip_verify,omitempty"`
	OverridePath bool           `toml:"override_path,omitempty"`
	DialTimeout  string         `toml:"dial_timeout,omitempty"`
	Header       map[string]any `toml:"header,inline,omitempty"`
}

// hostsFile is a registry's settings: its own, and those of the hosts that are asked before it.
type hostsFile struct {
	server string
	own    hostSettings
	hosts  []namedHost
}

type namedHost struct {
	url string
	hostSettings
}

// parseHostsFile reads a hosts.toml of this folder, with paths that hold in any other.
func parseHostsFile(dir, text string) (hostsFile, error) {
	var own hostSettings
	var rest struct {
		Server string                  `toml:"server"`
		Hosts  map[string]hostSettings `toml:"host"`
	}
	for _, into := range []any{&own, &rest} {
		if err := toml.Unmarshal([]byte(text), into); err != nil {
			return hostsFile{}, err
		}
	}
	file := hostsFile{server: rest.Server, own: own.from(dir)}
	for _, url := range slices.Sorted(maps.Keys(rest.Hosts)) {
		file.hosts = append(file.hosts, namedHost{url, rest.Hosts[url].from(dir)})
	}
	// containerd asks them in the order of the file.
	order := tableOrder(text)
	slices.SortStableFunc(file.hosts, func(a, b namedHost) int { return slices.Index(order, a.url) - slices.Index(order, b.url) })
	return file, nil
}

// tableOrder returns the host of each table's heading.
func tableOrder(text string) (urls []string) {
	for line := range strings.Lines(text) {
		var heading struct {
			Hosts map[string]hostSettings `toml:"host"`
		}
		if toml.Unmarshal([]byte(line), &heading) == nil {
			urls = slices.AppendSeq(urls, maps.Keys(heading.Hosts))
		}
	}
	return urls
}

func (h hostSettings) from(dir string) hostSettings {
	h.CA, h.Client = absolute(dir, h.CA), absolute(dir, h.Client)
	return h
}

func absolute(dir string, paths any) any {
	switch paths := paths.(type) {
	case string:
		if paths != "" && !path.IsAbs(paths) {
			return path.Join(dir, paths)
		}
	case []any:
		for i := range paths {
			paths[i] = absolute(dir, paths[i])
		}
	}
	return paths
}

// certificateSettings returns what containerd makes of a folder's files if it has no hosts.toml.
func certificateSettings(files []string) (settings hostSettings) {
	var cas []string
	var clients [][]string
	for _, file := range files {
		if strings.HasSuffix(file, ".crt") {
			cas = append(cas, file)
			settings.CA = cas
		} else if name, ok := strings.CutSuffix(file, ".cert"); ok {
			pair := []string{file, ""}
			if slices.Contains(files, name+".key") {
				pair[1] = name + ".key"
			}
			clients = append(clients, pair)
			settings.Client = clients
		}
	}
	return settings
}

// text keeps the first of two hosts with one address, since TOML allows a table only once.
func (f hostsFile) text() (string, error) {
	var text strings.Builder
	text.WriteString(hostsHeader)
	if f.server != "" {
		fmt.Fprintf(&text, "server = %q\n", f.server)
	}
	if err := toml.NewEncoder(&text).Encode(f.own); err != nil {
		return "", err
	}
	for i, host := range f.hosts {
		if slices.ContainsFunc(f.hosts[:i], func(earlier namedHost) bool { return earlier.url == host.url }) {
			continue
		}
		fmt.Fprintf(&text, "\n[host.%q]\n", host.url)
		if err := toml.NewEncoder(&text).Encode(host.hostSettings); err != nil {
			return "", err
		}
	}
	return text.String(), nil
}
