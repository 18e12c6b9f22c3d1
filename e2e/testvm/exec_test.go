//go:build e2e

package testvm

import (
	"context"
	"crypto/ed25519"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
)

// mutedConn drops what is written once it is muted, like a machine too busy to answer.
type mutedConn struct {
	net.Conn
	muted atomic.Bool
}

func (c *mutedConn) Write(data []byte) (int, error) {
	if c.muted.Load() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

// hangOnCommand serves one connection, which takes a command, calls hung, and never answers again.
func hangOnCommand(listener net.Listener, key ssh.Signer, hung func()) error {
	accepted, err := listener.Accept()
	if err != nil {
		return err
	}
	connection := &mutedConn{Conn: accepted}
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(key)
	_, sessions, _, err := ssh.NewServerConn(connection, config)
	if err != nil {
		return err
	}
	_, requests, err := (<-sessions).Accept()
	if err != nil {
		return err
	}
	err = (<-requests).Reply(true, nil)
	connection.muted.Store(true)
	hung()
	return err
}

func TestAHungCommandIsLeftWhenTimeIsUp(t *testing.T) {
	_, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	key, err := ssh.NewSignerFromKey(private)
	check(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()

	ctx, timeIsUp := context.WithCancel(t.Context())
	defer timeIsUp()
	served := make(chan error, 1)
	go func() { served <- hangOnCommand(listener, key, timeIsUp) }()

	m := &Machine{t: t, dir: t.TempDir(), key: key, ctx: ctx}
	m.client, err = m.dial(listener.Addr().String())
	check(t, err)
	defer m.client.Close()
	// A wait that does not end fails here, and not at the limit of the whole run.
	hangUp := time.AfterFunc(time.Minute, func() { m.client.Close() })

	if _, err := m.Try("sleep infinity"); !errors.Is(err, context.Canceled) {
		t.Errorf("the command ended with %v", err)
	}
	if !hangUp.Stop() {
		t.Error("the wait ended only with the connection")
	}
	check(t, <-served)
}
