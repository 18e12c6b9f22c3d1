package importflags

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flagcheck"
	"hyperpack/internal/model/flaglist"
)

// perNode maps the flags that describe one node to the kube-env key that says the same.
var perNode = map[[2]string]string{
	{component.Kubelet, "hostname-override"}:   "HOSTNAME_OVERRIDE",
	{component.Proxy, "hostname-override"}:     "HOSTNAME_OVERRIDE",
	{component.Kubelet, "node-ip"}:             "NODE_IP",
	{component.Proxy, "bind-address"}:          "NODE_IP",
	{component.APIServer, "advertise-address"}: "NODE_IP",
}

// unexpanded matches a shell's, a pod's or a template's placeholder, or a unit's specifier.
var unexpanded = regexp.MustCompile(`\$[{(A-Za-z_]|\{\{|%[Hilmn]\b`)

func (r *Result) decideAll(c component.Component, commands []command, record *flagcheck.Record) {
	seen := map[string]bool{}
	for _, command := range commands {
		local := usesLocalEtcd(command.words)
		for words := command.words; len(words) > 0; {
			size := 1
			if flaglist.IsFlag(words[0]) && !strings.Contains(words[0], "=") && len(words) > 1 && !flaglist.IsFlag(words[1]) {
				size = 2
			}
			d := Decision{Outcome: Dropped}
			if flags, err := flaglist.Parse(words[:size]); err != nil {
				d.Why = err.Error()
			} else {
				d = decide(c, flags[0], record, local)
			}
			d.Component, d.File, d.Flag = c.Name, command.file, strings.Join(words[:size], " ")
			if words = words[size:]; !seen[d.Flag] && d.Flag != "" {
				seen[d.Flag] = true
				r.Decisions = append(r.Decisions, d)
				if len(d.Args) > 0 {
					r.Args[c.Name] = append(r.Args[c.Name], d.Args...)
				}
			}
		}
	}
}

func decide(c component.Component, flag flaglist.Flag, record *flagcheck.Record, local bool) Decision {
	placeholder := unexpanded.MatchString(flag.Value)
	if key := perNode[[2]string{c.Name, flag.Name}]; key != "" {
		if placeholder || flag.Value == "" || flag.Value == "0.0.0.0" || flag.Value == "::" {
			return Decision{
				Outcome: Dropped,
				Why:     "hyperkube gives every component the host's name and address, or " + key + " from kube-env",
			}
		}
		return Decision{
			Outcome: Replaced, KubeEnv: key + ": " + flag.Value,
			Why: "it differs from node to node, and kube-env gives it to every component",
		}
	}

	if d, ok := decideLocalEtcd(c, flag); ok && local {
		return d
	}

	d, today := Decision{Outcome: Kept, Why: "it is not known to have changed"}, flaglist.List{flag}
	if flag.HasValue {
		// Old scripts wrote --cluster_dns and -v 2. One form suits every server.
		today = flaglist.List{flaglist.New(flag.Name, flag.Value)}
	}
	if record != nil {
		d.Why = "Kubernetes " + record.Kubernetes + " has it"
	}
	if change, ok := flagcheck.ChangeOf(c.Name, flag); ok {
		if len(change.Replacement) == 0 {
			return Decision{Outcome: Dropped, Why: change.Why, KubeEnv: apiServerSetting(flag)}
		}
		d, today = Decision{Outcome: Replaced, Why: change.Why}, change.Replacement
	}
	if placeholder {
		return Decision{
			Outcome: Dropped,
			Why: fmt.Sprintf("its value was filled in on the node; put the real one in %s in kube-env",
				c.Server.ArgsKey),
		}
	}
	for _, flag := range today {
		for _, problem := range record.Check(c.Name, flag) {
			if !problem.Warning {
				return Decision{Outcome: Dropped, Why: problem.Message}
			}
			d.Why += "; " + problem.Message
		}
		if ours, ok := c.Server.Flags.Lookup(flag.Name); ok && flag.HasValue && ours != flag.Value {
			d.Why += fmt.Sprintf("; it overrides hyperkube's --%s=%s, so remove it unless you mean that", flag.Name, ours)
		}
	}
	if c.Name == component.APIServer && flag.Name == etcdServers {
		d.Why += "; it turns the embedded etcd off on every node of the release, so remove it unless you mean that, " +
			"or give it to one cluster as ETCD_SERVERS in kube-env"
	}
	d.Args = today.Words()
	return d
}

// apiServerSetting returns the kube-env line for a flag that named the API server.
func apiServerSetting(flag flaglist.Flag) string {
	if flag.Name != "api-servers" && flag.Name != "master" {
		return ""
	}
	first, _, _ := strings.Cut(flag.Value, ",")
	u, err := url.Parse(first)
	if err != nil || u.Hostname() == "" || isLoopback(u.Hostname()) || unexpanded.MatchString(first) {
		return ""
	}
	if u.Scheme == "https" {
		return "KUBERNETES_MASTER_NAME: " + u.Host
	}
	return "KUBERNETES_MASTER_NAME: " + u.Hostname()
}
