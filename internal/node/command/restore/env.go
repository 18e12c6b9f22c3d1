package restore

import (
	"fmt"
	"net"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strconv"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
)

// move is what a kube-env must be made to fit.
type move struct {
	// name is the node's, and hostName what it would be called without a key.
	name, hostName string
	// own are this machine's addresses, of which ip would be the node's. former are the old control planes'.
	ip          netip.Addr
	own, former []netip.Addr
	// apiServer is the host at which the node last reached the cluster.
	apiServer string
	// joined says that the kube-env may be one by which a control plane joined, though its token is gone.
	joined bool
}

// edit changes one key. With no value it takes the key out.
type edit struct {
	// spellings adds the old ones to the pattern that finds the key.
	key, spellings, value, why string
	// change is all that the edit may do to the settings.
	change func(*kubeenv.Env)
}

func (e edit) String() string {
	if e.value == "" {
		return e.key + " is taken out of kube-env, since " + e.why
	}
	return e.key + " is set to " + e.value + " in kube-env, since " + e.why
}

func (v move) edits(env *kubeenv.Env) (edits []edit) {
	if env.NodeName == "" && v.name != v.hostName && !env.Args[component.Kubelet].Has("hostname-override") {
		edits = append(edits, edit{key: "HOSTNAME_OVERRIDE", value: v.name, why: "the cluster knows the node by that name",
			change: func(e *kubeenv.Env) { e.NodeName = v.name }})
	}
	ip := v.ip
	if slices.Contains(v.own, env.NodeIP) {
		ip = env.NodeIP
	} else if env.NodeIP.IsValid() {
		edits = append(edits, edit{key: "NODE_IP", why: "this machine does not have " + env.NodeIP.String(),
			change: func(e *kubeenv.Env) { e.NodeIP = netip.Addr{} }})
	}
	if env.JoinToken != "" {
		edits = append(edits, edit{key: "KUBE_JOIN_TOKEN", why: "there is no cluster left to join",
			change: func(e *kubeenv.Env) { e.JoinToken = "" }})
	}
	// Any other address or name is the operator's balancer or DNS, and theirs to point here.
	named, _ := netip.ParseAddr(env.APIServerHost)
	onlyTheAPIEndpoint := (v.joined || env.JoinToken != "") && env.APIServerHost != "" && env.APIServerHost != v.apiServer
	if onlyTheAPIEndpoint || slices.Contains(v.former, named) && !slices.Contains(v.own, named) {
		var host, value string
		if env.APIServerPort != 0 {
			host, value = ip.String(), net.JoinHostPort(ip.String(), strconv.Itoa(env.APIServerPort))
		}
		edits = append(edits, edit{key: "KUBERNETES_MASTER_NAME", spellings: "|KUBERNETES_MASTER_IP", value: value,
			why: env.APIServerHost + " is not this machine", change: func(e *kubeenv.Env) { e.APIServerHost = host }})
	}
	return edits
}

// adapt returns a kube-env that fits this machine, and what was changed. The rest of its text stays.
func (v move) adapt(name string, data []byte) ([]byte, []edit, error) {
	env, err := kubeenv.Parse(name, data)
	if err != nil {
		return nil, nil, fmt.Errorf("%w; pass a good one with --env", err)
	}
	edits := v.edits(env)
	for _, e := range edits {
		e.change(env)
		if data = e.apply(data, *env); data == nil {
			return nil, nil, fmt.Errorf("%s is not one key to a line, so this cannot be done for you: %s; "+
				"pass such a copy with --env", name, e)
		}
	}
	return data, edits, nil
}

// apply tries each syntax, and lets the parser judge. It returns nil if neither gives just the wanted settings.
func (e edit) apply(data []byte, want kubeenv.Env) []byte {
	text, _ := kubeenv.Text(data)
	// A line with a semicolon may hold another key.
	line := regexp.MustCompile(`(?mi)^[ \t]*((export|readonly|declare|typeset)[ \t]+(-\w+[ \t]+)*)?["']?(` +
		e.key + e.spellings + `)["']?[ \t]*[:=][^;#\n]*;?[ \t]*(#.*)?(\n|\z)`)
	text = line.ReplaceAllString(text, "")
	if text != "" && text[len(text)-1] != '\n' {
		text += "\n"
	}
	for _, separator := range []string{": ", "="} {
		edited := text
		if e.value != "" {
			edited += e.key + separator + strconv.Quote(e.value) + "\n"
		}
		if env, err := kubeenv.Parse("", []byte(edited)); err == nil {
			if want.Warnings = env.Warnings; reflect.DeepEqual(*env, want) {
				return []byte(edited)
			}
		}
	}
	return nil
}
