// Package etcdmove lets members of etcd reach each other after all of them have got new addresses.
//
// etcd keeps its members' addresses in its data, and changes them only with a quorum. Until there is one, a member's
// connections go through a proxy in its own process, which knows where the others are now. The data is never edited,
// and TLS passes through, so a wrong entry can only fail to connect.
package etcdmove

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"hyperpack/internal/model/component"
)

// File holds the Move. It lies with etcd's certificates, which etcd's pod sees too. It is hidden, so no backup holds it.
const File = component.PKIDir + "/etcd/.moved.json"

// PeerPort is where members listen for each other.
const PeerPort = 2380

const dialLimit = 5 * time.Second

// Move is a member's new address, which the others may not know yet.
type Move struct {
	Address netip.Addr `json:"address"`
	// Peers has the present address of other members, by each of their former ones.
	Peers map[netip.Addr]netip.Addr `json:"peers,omitempty"`
}

// read returns the zero Move if there is none.
func read(root string) Move {
	var stored struct {
		Data Move `json:"data"`
	}
	if data, err := os.ReadFile(filepath.Join(root, File)); err != nil || json.Unmarshal(data, &stored) != nil {
		return Move{}
	}
	return stored.Data
}

// Redirect sends this process's connections to other members through the proxy, if the machine at root has just moved.
// It must come before the first request, since Go reads the proxy's variables once.
func Redirect(root string) error {
	move := read(root)
	if !move.Address.IsValid() {
		return nil
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := &http.Server{Handler: proxy{root, PeerPort}, ReadHeaderTimeout: dialLimit}
	go func() { _ = server.Serve(listener) }() // It ends with the process.
	return errors.Join(os.Setenv("HTTPS_PROXY", "http://"+listener.Addr().String()), os.Setenv("NO_PROXY", move.Address.String()))
}

// proxy serves CONNECT, for one port.
type proxy struct {
	root string
	port uint16
}

func (p proxy) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	target, err := netip.ParseAddrPort(request.Host)
	if err != nil || request.Method != http.MethodConnect || target.Port() != p.port {
		http.Error(w, "this proxy only connects members of etcd", http.StatusForbidden)
		return
	}
	if now, moved := read(p.root).Peers[target.Addr()]; moved {
		target = netip.AddrPortFrom(now, p.port)
	}
	peer, err := net.DialTimeout("tcp", target.String(), dialLimit)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer peer.Close()
	// The client sends nothing more until it has the answer, so the buffer is empty.
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	if _, err := io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n"); err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(peer, client)
		peer.Close()
	}()
	_, _ = io.Copy(client, peer)
}
