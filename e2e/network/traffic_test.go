//go:build e2e

package network

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"time"

	"hyperpack/e2e/testnode"
)

const echoPort = 8080

// serve tells each client its address, and then echoes.
func (p *place) serve() *place {
	listener := p.listen(fmt.Sprint(":", echoPort))
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer connection.Close()
				fmt.Fprintln(connection, connection.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap())
				_, _ = io.Copy(connection, connection)
			}()
		}
	}()
	return p
}

// dial returns a connection, and the address from which the server sees it come.
func (p *place) dial(to netip.Addr) (connection net.Conn, seenAs string, err error) {
	if err = p.within(func() (err error) {
		connection, err = net.DialTimeout("tcp", netip.AddrPortFrom(to, echoPort).String(), 300*time.Millisecond)
		return err
	}); err != nil {
		return nil, "", err
	}
	p.t.Cleanup(func() { connection.Close() })
	_ = connection.SetDeadline(time.Now().Add(10 * time.Second))
	seenAs, err = bufio.NewReader(connection).ReadString('\n')
	return connection, strings.TrimSpace(seenAs), err
}

// echo sends enough for many full packets.
func echo(connection net.Conn) error {
	sent, back := bytes.Repeat([]byte("12345678"), 4096), make([]byte, 8*4096)
	_ = connection.SetDeadline(time.Now().Add(10 * time.Second))
	if _, err := connection.Write(sent); err != nil {
		return err
	}
	_, err := io.ReadFull(connection, back)
	return err
}

// reaches waits until each of a server's addresses can be reached, and it sees these.
func (p *place) reaches(server *place, seenAs []netip.Addr) {
	p.t.Helper()
	for i, to := range server.addresses {
		testnode.Until(p.t, p.name+" to reach "+server.name, func() error {
			connection, seen, err := p.dial(to)
			if err != nil {
				return err
			} else if seen != seenAs[i].String() {
				p.t.Fatalf("%s sees %s as %s, not %s", server.name, p.name, seen, seenAs[i])
			}
			return echo(connection)
		})
	}
}

// loses waits until none of a server's addresses can be reached.
func (p *place) loses(server *place) {
	p.t.Helper()
	for _, to := range server.addresses {
		testnode.Until(p.t, p.name+" to lose "+server.name, func() error {
			if _, _, err := p.dial(to); err == nil {
				return fmt.Errorf("%s answers", to)
			}
			return nil
		})
	}
}
