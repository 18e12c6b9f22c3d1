package kubeenv

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"hyperpack/internal/lib/suggest"
	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/flaglist"
)

// Defaults are a release's values for the keys that a node's kube-env leaves out. A list is given as JSON.
type Defaults map[string]string

// nodeKeys say which node this is and what its host and its site provide, so no release can have a default for them.
var nodeKeys = []string{"KUBERNETES_MASTER", "HOSTNAME_OVERRIDE", "NODE_IP", "KUBE_JOIN_TOKEN", "CONTAINER_RUNTIME_ENDPOINT", "ETCD_SERVERS"}

// clusterKeys are, with builtin.KeyNames, those that a joining node takes from its cluster. The site may have chosen
// other values on the first node, so their defaults count only there.
var clusterKeys = []string{"SERVICE_CLUSTER_IP_RANGE", "CLUSTER_IP_RANGE", "DNS_SERVER_IP", "DNS_DOMAIN", "KUBE_BUILTINS", "KUBE_ENCRYPT_SECRETS"}

// NewDefaults checks a spec's values, and returns them under today's spelling of each key.
func NewDefaults(given map[string]string) (defaults Defaults, err error) {
	for _, name := range slices.Sorted(maps.Keys(given)) {
		key := currentKey(name)
		switch _, twice := defaults[key]; {
		case !isKnown(key):
			return nil, fmt.Errorf("unknown key %q; %s", name, suggest.Hint(key, Keys()))
		case slices.Contains(nodeKeys, key):
			return nil, fmt.Errorf("%s differs from node to node; set it in each node's own kube-env", key)
		case twice:
			return nil, fmt.Errorf("%s is given twice; keep one of them", key)
		case defaults == nil:
			defaults = Defaults{}
		}
		defaults[key] = given[name]
		if err := (&Env{Args: map[string]flaglist.List{}}).setDefault(key, given[name]); err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
	}
	return defaults, nil
}

// Parse reads a kube-env over the defaults. A key that it gives wins, even with an empty value. Flags are
// merged one by one, and an empty value drops those of the default.
func (d Defaults) Parse(name string, data []byte) (*Env, error) {
	var env *Env
	assignments, err := readAssignments(data)
	// given says, for each key of the kube-env, whether it has a value.
	given := map[string]bool{}
	for _, a := range assignments {
		given[currentKey(a.key)] = given[currentKey(a.key)] || !a.empty()
	}
	if err == nil {
		env, err = fromAssignments(assignments)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	for i, warning := range env.Warnings {
		env.Warnings[i] = name + ": " + warning
	}
	for _, key := range slices.Sorted(maps.Keys(d)) {
		if hasValue, isGiven := given[key]; isGiven && (!hasValue || argsKeys[key] == "") || !env.takesDefault(key) {
			continue
		}
		if err := env.setDefault(key, d[key]); err != nil {
			return nil, fmt.Errorf("the release's default for %s: %w; set that key in %s", key, err, name)
		}
	}
	return env, nil
}

// Read is Parse for the kube-env at path.
func (d Defaults) Read(path string) (*Env, error) {
	data, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	return d.Parse(path, data)
}

func (e *Env) takesDefault(key string) bool {
	switch {
	case slices.Contains(clusterKeys, key) || slices.Contains(builtin.KeyNames(), key):
		return e.ControlPlane && e.JoinToken == ""
	case key == "KUBE_APISERVER_PORT":
		return e.ControlPlane
	case key == "KUBE_BALANCER":
		return !e.ControlPlane
	}
	// The tools of an older release may read a newer release's defaults.
	return isKnown(key)
}

func (e *Env) setDefault(key, value string) error {
	a := assignment{key: key, text: value}
	if json.Valid([]byte(value)) && strings.ContainsAny(value[:1], "[{") {
		a.text, a.nested = "", json.Unmarshal([]byte(value), &a.items) != nil
	}
	if a.empty() {
		return nil
	}
	server := argsKeys[key]
	if server == "" {
		return e.assign(key, a)
	}
	own := e.Args[server]
	delete(e.Args, server)
	err := e.assign(key, a)
	e.Args[server] = flaglist.Layer(e.Args[server], own)
	return err
}

func currentKey(key string) string {
	key = strings.ToUpper(key)
	return cmp.Or(oldKeys[key], key)
}
