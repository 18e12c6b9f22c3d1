package podnet

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/node/machine"
)

var nodeRange = []netip.Prefix{netip.MustParsePrefix("10.244.0.0/24")}

const natRules = `-A PREROUTING -m addrtype --dst-type LOCAL -j CNI-HOSTPORT-DNAT
-A OUTPUT -m addrtype --dst-type LOCAL -j CNI-HOSTPORT-DNAT
-A POSTROUTING -m comment --comment "CNI portfwd requiring masquerade" -j CNI-HOSTPORT-MASQ
-A POSTROUTING -s 10.244.0.2/32 -m comment --comment "name: \"hyperkube\" id: \"abc123\"" -j CNI-1
-A CNI-1 ! -d 224.0.0.0/4 -j MASQUERADE
-A CNI-DN-1 -s 10.244.0.0/24 -p tcp -m tcp --dport 88 -j CNI-HOSTPORT-SETMARK
-A CNI-DN-1 -s 127.0.0.1/32 -p tcp -m tcp --dport 88 -j CNI-HOSTPORT-SETMARK
-A CNI-DN-1 -p tcp -m tcp --dport 88 -j DNAT --to-destination 10.244.0.2:80
-A CNI-HOSTPORT-DNAT -p tcp -m comment --comment "dnat name: \"hyperkube\" id: \"abc123\"" -m multiport --dports 88 -j CNI-DN-1
-A CNI-HOSTPORT-MASQ -m mark --mark 0x2000/0x2000 -j MASQUERADE
-A CNI-HOSTPORT-SETMARK -j MARK --set-xmark 0x2000/0x2000`

func cachedResult() []byte {
	text, _ := Config(nodeRange, 1450)
	config, _ := json.Marshal([]byte(text))
	return fmt.Appendf(nil, `{"config": %s, "capabilityArgs": {"portMappings": [{"HostPort": 88, "ContainerPort": 80, "Protocol": "tcp"},
		{"HostPort": 99, "ContainerPort": 80, "Protocol": "tcp", "HostIP": "::1"}]},
		"result": {"interfaces": [{"name": "veth0a1b"}, {"name": "eth0", "mac": "02:00:00:00:00:03", "sandbox": "/run/netns/a"}]}}`, config)
}

func soundBridge() Bridge {
	a := parseResult(cachedResult())
	a.SandboxID, a.Addresses = "abc123", []netip.Addr{netip.MustParseAddr("10.244.0.2")}
	return Bridge{Attachments: []Attachment{a}, nat: Firewall{{rules: strings.Split(natRules, "\n")}}, links: map[string]machine.Link{
		"veth0a1b": {Master: Device, Up: true, MTU: 1450},
		Device:     {Up: true, MTU: 1450, Addresses: []netip.Prefix{netip.MustParsePrefix("10.244.0.1/24")}, Routes: nodeRange},
	}}
}

func TestAPodIsDamagedByTheLossOfAnyOfItsRules(t *testing.T) {
	for i, rule := range strings.Split(natRules, "\n") {
		b := soundBridge()
		if b.nat[0].rules = slices.Delete(b.nat[0].rules, i, i+1); b.Damage(b.Attachments[0], nodeRange) == "" {
			t.Errorf("the loss of %s goes unnoticed", rule)
		}
		if b.nat[0].err = errors.New("no such table"); b.Damage(b.Attachments[0], nodeRange) != "" {
			t.Error("rules that cannot be listed count as missing")
		}
	}
}

func TestWhatIsRepairedAndWhatNeedsANewSandbox(t *testing.T) {
	for name, c := range map[string]struct {
		link           string
		harm           func(*machine.Link)
		repair, damage bool
	}{
		"nothing":       {Device, func(*machine.Link) {}, false, false},
		"bridge down":   {Device, func(l *machine.Link) { l.Up = false }, true, false},
		"bridge's MTU":  {Device, func(l *machine.Link) { l.MTU = 1300 }, true, false},
		"no address":    {Device, func(l *machine.Link) { l.Addresses = nil }, true, false},
		"no route":      {Device, func(l *machine.Link) { l.Routes = nil }, true, false},
		"port down":     {"veth0a1b", func(l *machine.Link) { l.Up = false }, true, false},
		"port's MTU":    {"veth0a1b", func(l *machine.Link) { l.MTU = 1300 }, true, false},
		"port detached": {"veth0a1b", func(l *machine.Link) { l.Master = "" }, false, true},
	} {
		b := soundBridge()
		link := b.links[c.link]
		c.harm(&link)
		b.links[c.link] = link
		repair, damage := b.Repair(nodeRange, false), b.Damage(b.Attachments[0], nodeRange)
		if len(repair) > 0 != c.repair || damage != "" != c.damage {
			t.Errorf("%s: %v, %q", name, repair, damage)
		}
	}
	if b := soundBridge(); b.Damage(b.Attachments[0], []netip.Prefix{netip.MustParsePrefix("10.244.1.0/24")}) == "" {
		t.Error("a pod may keep an address of the old range")
	}
	if len(Bridge{}.Repair(nodeRange, false)) != 0 || len(Bridge{}.Repair(nodeRange, true)) != 1 {
		t.Error("a missing bridge is to be created only on request")
	}
}

func FuzzParseResult(f *testing.F) {
	f.Add(cachedResult())
	f.Add([]byte(strings.Replace(string(cachedResult()), "veth0a1b", `veth0\"; flush ruleset`, 1)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if a := parseResult(data); a.Veth != "" && (strings.ContainsAny(a.Veth, "\"; \n") || len(a.MAC) != 6) {
			t.Errorf("%+v", a)
		}
	})
}
