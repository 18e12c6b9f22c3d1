package fakenode

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"

	"hyperpack/internal/node/machine"
)

const routesFile = "/run/hyperkube/kernel/routes"

// AddAddress gives an interface an address with its subnet's length.
func (n *Node) AddAddress(device, address string) {
	prefix := netip.MustParsePrefix(address)
	n.Addresses = append(n.Addresses, machine.Address{IP: prefix.Addr(), Subnet: prefix.Masked(), Device: device, MTU: 1500})
}

// AddRoute gives the machine a route on eth0, until its next boot. The gateway may be "".
func (n *Node) AddRoute(to, via string) { n.Write(routesFile, n.Text(routesFile)+to+" "+via+"\n") }

func (k kernel) Routes() (routes []machine.Route) {
	for line := range strings.Lines(k.Text(routesFile)) {
		to, via, _ := strings.Cut(strings.TrimSpace(line), " ")
		gateway, _ := netip.ParseAddr(via)
		routes = append(routes, machine.Route{To: netip.MustParsePrefix(to), Via: gateway, Device: "eth0"})
	}
	return routes
}

// Dial knows no names. Only UDP, which needs no answer, gets beyond the machine's own subnets.
func (k kernel) Dial(_ context.Context, network, address string) (local, remote netip.Addr, err error) {
	host, _, _ := net.SplitHostPort(address)
	if remote, err = netip.ParseAddr(host); err != nil {
		return local, remote, err
	}
	for _, leads := range []func(machine.Address) bool{
		func(own machine.Address) bool { return own.IP == remote },
		func(own machine.Address) bool { return own.Subnet.Contains(remote) },
		func(own machine.Address) bool { return own.Default && strings.HasPrefix(network, "udp") },
	} {
		if i := slices.IndexFunc(k.Node.Addresses, leads); i >= 0 {
			return k.Node.Addresses[i].IP, remote, nil
		}
	}
	return local, remote, errors.New("no route to host")
}

// NetworkFile is there while the fake kernel has a part of the pod network. A test writes it, as an agent would.
func NetworkFile(part machine.NetworkPart) string { return "/run/hyperkube/kernel/" + string(part) }

func (k kernel) HasNetwork(part machine.NetworkPart) bool { return k.Exists(NetworkFile(part)) }

func (k kernel) RemoveNetwork(part machine.NetworkPart) error {
	defer k.enter()()
	if err := k.Change("remove", string(part)); err != nil {
		return err
	}
	return k.Remove(NetworkFile(part))
}

func (k kernel) CloseNetwork(bridge string) error {
	defer k.enter()()
	if err := k.Change("close the network", bridge); err != nil {
		return err
	}
	k.Write(NetworkFile(machine.Routing), "closed")
	return nil
}

func (k kernel) DeleteDevice(name string) error {
	defer k.enter()()
	if err := k.Change("delete the device", name); err != nil {
		return err
	}
	k.Delete("/sys/class/net/" + name)
	return nil
}

const linksFile = "/run/hyperkube/kernel/links"

// PutLink adds or replaces an interface, until the next boot.
func (n *Node) PutLink(link machine.Link) {
	links, _ := kernel{n}.Links()
	links[link.Name] = link
	data, _ := json.Marshal(links)
	n.Write(linksFile, string(data))
}

func (k kernel) Links() (map[string]machine.Link, error) {
	links := map[string]machine.Link{}
	err := json.Unmarshal([]byte(cmp.Or(k.Text(linksFile), "{}")), &links)
	return links, err
}

func (k kernel) SetLink(link machine.Link) error {
	defer k.enter()()
	links, err := k.Links()
	if err := errors.Join(err, k.Change("set up the interface", link.Name)); err != nil {
		return err
	}
	link.Up, link.Master, link.MTU = true, links[link.Name].Master, cmp.Or(link.MTU, links[link.Name].MTU)
	for _, address := range link.Addresses {
		link.Routes = append(link.Routes, address.Masked())
	}
	k.PutLink(link)
	return nil
}
