package kubeenv

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"hyperpack/internal/lib/suggest"
	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/envvalue"
	"hyperpack/internal/model/flaglist"
)

// setters holds every key but the components' flags and the cluster-wide keys, which have tables of their own.
var setters = map[string]func(e *Env, value string) error{
	"KUBERNETES_MASTER":        func(e *Env, v string) (err error) { e.ControlPlane, err = envvalue.Bool(v); return },
	"KUBERNETES_MASTER_NAME":   func(e *Env, v string) (err error) { e.APIServerHost, e.APIServerPort, err = hostPort(v); return },
	"KUBE_APISERVER_PORT":      func(e *Env, v string) (err error) { e.ListenPort, err = envvalue.Port(v); return },
	"KUBE_BALANCER":            func(e *Env, v string) error { on, err := envvalue.Bool(v); e.Balancer = &on; return err },
	"KUBE_MODE":                func(e *Env, v string) (err error) { e.Mode, err = envvalue.OneOf(v, Pods, Units, Kubeadm); return },
	"HOSTNAME_OVERRIDE":        func(e *Env, v string) (err error) { e.NodeName, err = dnsName(v); return },
	"NODE_IP":                  func(e *Env, v string) (err error) { e.NodeIP, err = nodeAddress(v); return },
	"SERVICE_CLUSTER_IP_RANGE": func(e *Env, v string) (err error) { e.ServiceRanges, err = ranges(v); return },
	"CLUSTER_IP_RANGE":         func(e *Env, v string) (err error) { e.PodRanges, err = ranges(v); return },
	"DNS_SERVER_IP":            func(e *Env, v string) (err error) { e.DNSServers, err = envvalue.List(v, address); return },
	"DNS_DOMAIN":               func(e *Env, v string) (err error) { e.DNSDomain, err = dnsName(v); return },
	"EXTRA_SANS":               func(e *Env, v string) (err error) { e.ExtraSANs, err = envvalue.List(v, altName); return },
	"KUBE_PROXY_MODE": func(e *Env, v string) (err error) {
		e.ProxyMode, err = envvalue.OneOf(v, "iptables", "nftables")
		return
	},
	"KUBE_DOCKER_REGISTRY":       func(e *Env, v string) (err error) { e.Registry, err = registry(v); return },
	"CONTAINER_RUNTIME_ENDPOINT": func(e *Env, v string) (err error) { e.RuntimeEndpoint, err = socket(v); return },
	"ETCD_SERVERS":               func(e *Env, v string) (err error) { e.EtcdServers, err = envvalue.List(v, serverURL); return },
	"ETCD_CA_FILE":               func(e *Env, v string) (err error) { e.EtcdCAFile, err = absolutePath(v); return },
	"ETCD_CERT_FILE":             func(e *Env, v string) (err error) { e.EtcdCertFile, err = absolutePath(v); return },
	"ETCD_KEY_FILE":              func(e *Env, v string) (err error) { e.EtcdKeyFile, err = absolutePath(v); return },
	"ETCD_DATA_DIR":              func(e *Env, v string) (err error) { e.EtcdDataDir, err = absolutePath(v); return },
	"KUBE_JOIN_TOKEN":            func(e *Env, v string) (err error) { e.JoinToken, err = token(v); return },
	"KUBE_BRIDGE":                func(e *Env, v string) error { on, err := envvalue.Bool(v); e.NoBridge = !on; return err },
	"KUBE_BUILTINS":              func(e *Env, v string) (err error) { e.Builtins, err = builtin.ParseChoice(envvalue.Fields(v)); return },
	"KUBE_REGISTRY_MIRRORS":      func(e *Env, v string) (err error) { e.RegistryMirrors, err = envvalue.List(v, mirror); return },
	"HTTP_PROXY":                 func(e *Env, v string) (err error) { e.HTTPProxy, err = proxyURL(v); return },
	"HTTPS_PROXY":                func(e *Env, v string) (err error) { e.HTTPSProxy, err = proxyURL(v); return },
	"NO_PROXY":                   func(e *Env, v string) (err error) { e.NoProxy, err = envvalue.List(v, proxyExemption); return },
	"KUBE_ENCRYPT_SECRETS":       func(e *Env, v string) (err error) { e.EncryptSecrets, err = optionalBoolean(v); return },
	"KUBE_BACKUP_SCHEDULE":       func(e *Env, v string) (err error) { e.Backup.Schedule, err = schedule(v); return },
	"KUBE_BACKUP_DIR":            func(e *Env, v string) (err error) { e.Backup.Dir, err = absolutePath(v); return },
	"KUBE_BACKUP_KEEP":           func(e *Env, v string) (err error) { e.Backup.Keep, err = keepCount(v); return },
	"KUBE_BACKUP_VOLUMES":        func(e *Env, v string) error { on, err := envvalue.Bool(v); e.Backup.NoVolumes = !on; return err },
	"KUBE_BACKUP_RECIPIENTS":     func(e *Env, v string) (err error) { e.Backup.Recipients, err = recipients(v); return },
	"KUBE_ADDONS":                func(e *Env, v string) (err error) { e.Addons, err = envvalue.List(v, addonName); return },
}

// oldKeys maps the spellings of old cluster scripts to today's.
var oldKeys = map[string]string{
	"PORTAL_NET":           "SERVICE_CLUSTER_IP_RANGE",
	"KUBERNETES_MASTER_IP": "KUBERNETES_MASTER_NAME",
	"KUBELET_TEST_ARGS":    "KUBELET_ARGS",
	"KUBEPROXY_TEST_ARGS":  "KUBE_PROXY_ARGS",
}

// argsKeys maps the keys that hold flags to their components' names.
var argsKeys = func() map[string]string {
	keys := map[string]string{}
	for _, c := range component.Servers() {
		keys[c.Server.ArgsKey] = c.Name
	}
	return keys
}()

// Keys returns today's spelling of every key, sorted.
func Keys() []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(setters)), maps.Keys(argsKeys))
	keys = append(keys, builtin.KeyNames()...)
	slices.Sort(keys)
	return keys
}

func isKnown(key string) bool {
	key = strings.ToUpper(key)
	return setters[key] != nil || argsKeys[key] != "" || oldKeys[key] != "" || slices.Contains(builtin.KeyNames(), key)
}

// Set gives one of the keys that do not hold flags a value, checked as in a file.
func (e *Env) Set(key, value string) error {
	value = strings.TrimSpace(value)
	if set, ok := setters[key]; ok {
		return set(e, value)
	}
	return e.Cluster.Set(key, value)
}

func fromAssignments(assignments []assignment) (*Env, error) {
	env := &Env{Args: map[string]flaglist.List{}}
	seen := map[string]assignment{}
	var current, old, unknown []assignment
	for _, a := range withoutProxyTwins(assignments) {
		// Only our own keys are read in any letter case: cluster_name and CLUSTER_NAME are two keys.
		if isKnown(a.key) {
			a.key = strings.ToUpper(a.key)
		}
		if first, ok := seen[a.key]; ok {
			return nil, errorAt(a.line, "duplicate key %s, first set on line %d; keep one of them", a.key, first.line)
		}
		seen[a.key] = a
		switch {
		case !isKnown(a.key):
			unknown = append(unknown, a)
		case a.empty():
		case oldKeys[a.key] != "":
			old = append(old, a)
		default:
			current = append(current, a)
		}
	}
	for _, a := range append(current, old...) {
		key := a.key
		if today := oldKeys[key]; today != "" {
			key = today
			if other := seen[today]; !other.empty() && argsKeys[today] == "" {
				if other.text != a.text {
					env.Warnings = append(env.Warnings, fmt.Sprintf("line %d: %s is ignored, since %s is set", a.line, a.key, today))
				}
				continue
			}
		}
		if err := env.assign(key, a); err != nil {
			return nil, errorAt(a.line, "%s: %w", a.key, err)
		}
	}
	env.Warnings = append(env.Warnings, unknownKeys(unknown)...)
	return env, nil
}

func (a assignment) empty() bool {
	return strings.TrimSpace(a.text) == "" && a.items == nil && !a.nested
}

func (e *Env) assign(key string, a assignment) error {
	if a.nested {
		return errors.New("the value is nested; a kube-env is flat, so quote a value that holds \": \"")
	}
	name := argsKeys[key]
	if name == "" {
		return e.Set(key, a.text+strings.Join(a.items, ","))
	}
	words := a.items
	if words == nil {
		var err error
		if words, err = shellquote.Split(a.text); err != nil {
			return fmt.Errorf("%s; close it, or put a backslash before it", strings.ToLower(err.Error()))
		}
	}
	flags, err := flaglist.Parse(words)
	e.Args[name] = flaglist.Layer(e.Args[name], flags)
	return err
}

// unknownKeys gives each likely slip a warning, and the rest one together: real files carry dozens.
func unknownKeys(unknown []assignment) []string {
	const examined = 500
	var warnings, others []string
	known := Keys()
	for _, a := range unknown[:min(len(unknown), examined)] {
		if nearest := suggest.Nearest(a.key, known); nearest != "" && len(nearest)-2 <= len(a.key) && len(a.key) <= len(nearest)+2 {
			warnings = append(warnings, fmt.Sprintf("line %d: unknown key %s is ignored; did you mean %s?", a.line, a.key, nearest))
		} else {
			others = append(others, a.key)
		}
	}
	if len(unknown) > examined {
		others = append(others, fmt.Sprintf("and %d more", len(unknown)-examined))
	}
	if len(others) > 0 {
		warnings = append(warnings, "unknown keys are ignored: "+strings.Join(others, ", "))
	}
	return warnings
}
