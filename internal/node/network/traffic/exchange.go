package traffic

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The exchange, on which agents of all releases must agree: the server sends a greeting as JSON. The client then
// sends payloadSize bytes, and the server sends as many back.
const (
	// payloadSize fills several packets, also jumbo frames.
	payloadSize = 32 << 10
	maxGreeting = 1 << 10
)

type greeting struct {
	// Pods are addresses of the server's pods that accept connections from anywhere.
	Pods []netip.Addr `json:"pods,omitempty"`
}

// Listen opens the port at an address that the node may not have yet.
func Listen(ctx context.Context, address netip.AddrPort) (net.Listener, error) {
	config := net.ListenConfig{Control: withOption(unix.SOL_IP, unix.IP_FREEBIND, 1)}
	return config.Listen(ctx, "tcp", address.String())
}

// Serve answers the probes of the sources that it allows, until the listener is closed.
func Serve(listener net.Listener, allows func(netip.Addr) bool, openPods func() []netip.Addr) {
	for {
		connection, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(time.Second)
			continue
		}
		if !allows(connection.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()) {
			connection.Close()
			continue
		}
		go answer(connection, greeting{openPods()})
	}
}

func answer(connection net.Conn, hello greeting) {
	defer connection.Close()
	_ = connection.SetDeadline(time.Now().Add(2 * limit))
	text, _ := json.Marshal(hello) // Addresses always have a text.
	payload := make([]byte, payloadSize)
	// The client is the one to report a failure.
	_, _ = connection.Write(text)
	if _, err := io.ReadFull(connection, payload); err == nil {
		_, _ = connection.Write(payload)
	}
}

// stage is how far an exchange got.
type stage int

const (
	noAnswer stage = iota
	// notServed means that the other kernel answered, and no agent did.
	notServed
	greeted
	complete
)

// exchange sends in segments of at most mss bytes, or with 0 of the full size. That binds the server too.
func exchange(ctx context.Context, from netip.Addr, to netip.AddrPort, mss int) (reached stage, hello greeting) {
	dialer := net.Dialer{LocalAddr: net.TCPAddrFromAddrPort(netip.AddrPortFrom(from, 0))}
	if mss > 0 {
		dialer.Control = withOption(unix.IPPROTO_TCP, unix.TCP_MAXSEG, mss)
	}
	connection, err := dialer.DialContext(ctx, "tcp", to.String())
	if errors.Is(err, unix.ECONNREFUSED) {
		return notServed, hello
	} else if err != nil {
		return noAnswer, hello
	}
	defer connection.Close()
	defer context.AfterFunc(ctx, func() { connection.Close() })()
	if json.NewDecoder(io.LimitReader(connection, maxGreeting)).Decode(&hello) != nil {
		return notServed, hello
	}
	payload := make([]byte, payloadSize)
	if _, err = connection.Write(payload); err == nil {
		_, err = io.ReadFull(connection, payload)
	}
	if err != nil {
		return greeted, hello
	}
	return complete, hello
}

// answersTCP reports whether a connection is accepted or refused. From may be the zero address.
func answersTCP(ctx context.Context, from netip.Addr, to netip.AddrPort) bool {
	dialer := net.Dialer{LocalAddr: net.TCPAddrFromAddrPort(netip.AddrPortFrom(from, 0))}
	connection, err := dialer.DialContext(ctx, "tcp", to.String())
	if err == nil {
		connection.Close()
	}
	return err == nil || errors.Is(err, unix.ECONNREFUSED)
}

// refusesUDP reports whether a datagram is answered with "port unreachable". Like ping, it leaves a network card
// no checksum to compute, and unlike ping it needs no NET_RAW.
func refusesUDP(ctx context.Context, from netip.Addr, to netip.AddrPort) bool {
	dialer := net.Dialer{
		LocalAddr: net.UDPAddrFromAddrPort(netip.AddrPortFrom(from, 0)), Control: withOption(unix.SOL_SOCKET, unix.SO_NO_CHECK, 1),
	}
	connection, err := dialer.DialContext(ctx, "udp", to.String())
	if err != nil {
		return false
	}
	defer connection.Close()
	// A kernel sends such an answer only once a second, and the tunnel's own packets compete for it.
	const pause = 50 * time.Millisecond
	for ctx.Err() == nil {
		_ = connection.SetReadDeadline(time.Now().Add(pause))
		_, writeErr := connection.Write([]byte{0})
		if _, err := connection.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) || writeErr != nil {
			return errors.Is(errors.Join(writeErr, err), unix.ECONNREFUSED)
		}
	}
	return false
}

func withOption(level, option, value int) func(_, _ string, raw syscall.RawConn) error {
	return func(_, _ string, raw syscall.RawConn) error {
		var refusal error
		err := raw.Control(func(fd uintptr) { refusal = unix.SetsockoptInt(int(fd), level, option, value) })
		return errors.Join(err, refusal)
	}
}
