// Package tooldefaults points upstream's unmodified tools at this node, through the environment
// variables that they read. Whatever the caller has said wins.
package tooldefaults

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
)

// Call is one run of a tool.
type Call struct {
	// Root is the machine's root folder.
	Root   string
	Args   []string
	Getenv func(string) string
}

// has reports whether the caller has set a variable, or passed any of these flags.
func (c Call) has(variable string, flags ...string) bool {
	return c.Getenv(variable) != "" || slices.ContainsFunc(c.Args, func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return slices.Contains(flags, name)
	})
}

func (c Call) canRead(name string) bool {
	file, err := os.Open(filepath.Join(c.Root, name))
	return err == nil && file.Close() == nil
}

// recordFile is read for one key, so that crictl initialises nothing of `hyperkube node`.
const recordFile = "/var/lib/hyperkube/node.json"

// Crictl returns the variables that name the node's runtime. crictl lets a flag win over them.
func Crictl(c Call) map[string]string {
	const variable = "CONTAINER_RUNTIME_ENDPOINT"
	if c.has(variable) || c.has("CRI_CONFIG_FILE", "--config", "-config", "-c") {
		return nil
	}
	// A variable would win over crictl's own file.
	if config, _ := os.ReadFile(filepath.Join(c.Root, "/etc/crictl.yaml")); namesEndpoint.Match(config) {
		return nil
	}
	var record struct {
		Data struct {
			RuntimeEndpoint string `json:"runtimeEndpoint"`
		} `json:"data"`
	}
	data, err := os.ReadFile(filepath.Join(c.Root, recordFile))
	if err != nil || json.Unmarshal(data, &record) != nil || record.Data.RuntimeEndpoint == "" {
		return nil
	}
	return map[string]string{variable: record.Data.RuntimeEndpoint}
}

var namesEndpoint = regexp.MustCompile(`(?m)^runtime-endpoint: *["']?[^"'\s]`)

// Etcdctl returns the variables that name the etcd of this node's API server, and a client's
// credentials. A caller who names other endpoints gets none, so ours are offered to no other etcd.
func Etcdctl(c Call) map[string]string {
	const pki = component.PKIDir + "/etcd/"
	if c.has("ETCDCTL_ENDPOINTS", "--endpoints") || c.has("ETCDCTL_DISCOVERY_SRV", "--discovery-srv", "-d") {
		return nil
	}
	values := map[string]string{
		"endpoints": component.EtcdClientURL, "cacert": pki + "ca.crt",
		"cert": pki + "healthcheck-client.crt", "key": pki + "healthcheck-client.key",
	}
	// A kube-env that is missing, or that only root may read, names no outside etcd.
	text, _ := kubeenv.ReadFile(filepath.Join(c.Root, component.KubeEnvFile))
	if env, err := kubeenv.Parse(component.KubeEnvFile, text); err == nil && len(env.EtcdServers) > 0 {
		values = map[string]string{
			"endpoints": strings.Join(env.EtcdServers, ","), "cacert": env.EtcdCAFile, "cert": env.EtcdCertFile, "key": env.EtcdKeyFile,
		}
	} else if !c.canRead(values["key"]) {
		return nil
	}
	variables := map[string]string{}
	for flag, value := range values {
		// etcdctl refuses to have both a flag and its variable.
		if variable := "ETCDCTL_" + strings.ToUpper(flag); value != "" && !c.has(variable, "--"+flag) {
			variables[variable] = value
		}
	}
	return variables
}
