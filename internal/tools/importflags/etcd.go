package importflags

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
)

const etcdServers = "etcd-servers"

// etcdClientFlags tell the API server where its etcd is, and how to get in.
var etcdClientFlags = []string{etcdServers, "etcd-servers-overrides", "etcd-cafile", "etcd-certfile", "etcd-keyfile"}

// usesLocalEtcd reports whether a command line names only an etcd on its own machine.
func usesLocalEtcd(words []string) (local bool) {
	for i, word := range words {
		name, value, hasValue := strings.Cut(word, "=")
		if !flaglist.IsFlag(word) || strings.ReplaceAll(strings.TrimLeft(name, "-"), "_", "-") != etcdServers {
			continue
		} else if !hasValue && i+1 < len(words) {
			value = words[i+1]
		}
		if local = allLocal(value); !local {
			break
		}
	}
	return local
}

// allLocal reports whether every address of a list is on this machine. An override has RESOURCE# before it.
func allLocal(list string) bool {
	return !slices.ContainsFunc(strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ';' }), func(address string) bool {
		address = address[strings.IndexByte(address, '#')+1:]
		if !strings.Contains(address, "://") {
			address = "//" + address
		}
		u, err := url.Parse(address)
		return err != nil || !strings.HasPrefix(u.Scheme, "unix") && !isLoopback(u.Hostname())
	})
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && (ip.IsLoopback() || ip.IsUnspecified())
}

// decideLocalEtcd drops the flags that tied an API server to the etcd beside it. In a spec they would
// stand for an outside etcd, and no node would start the embedded one.
func decideLocalEtcd(c component.Component, flag flaglist.Flag) (Decision, bool) {
	outside := flag.Name == "etcd-servers-overrides" && !allLocal(flag.Value)
	return Decision{
		Outcome: Dropped,
		Why: "it is for an etcd on the node itself, which is now the embedded one; " +
			"to keep running your own, set ETCD_SERVERS in kube-env",
	}, c.Name == component.APIServer && slices.Contains(etcdClientFlags, flag.Name) && !outside
}
