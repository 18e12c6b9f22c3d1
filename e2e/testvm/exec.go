//go:build e2e

package testvm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	// patience is for one command or one wait. Setting a node up takes 10 minutes on a quick processor.
	patience     = 25 * time.Minute
	journalLimit = 45 * time.Second
	// pollPause is long, since each look takes time from what is being waited for.
	pollPause = 5 * time.Second
)

func (m *Machine) dial(address string) (*ssh.Client, error) {
	connection, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	// qemu accepts the connection whether or not the machine listens yet.
	giveUp := time.AfterFunc(10*time.Second, func() { connection.Close() })
	defer giveUp.Stop()
	session, channels, requests, err := ssh.NewClientConn(connection, address, &ssh.ClientConfig{
		User: "root", Auth: []ssh.AuthMethod{ssh.PublicKeys(m.key)}, HostKeyCallback: ssh.InsecureIgnoreHostKey(),
	})
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(session, channels, requests), nil
}

// Try runs a script as root in /root, under `sh -e`, and returns all that it printed, which the error also holds.
func (m *Machine) Try(script string) (string, error) {
	ctx, cancel := context.WithTimeout(m.ctx, patience)
	defer cancel()
	return m.try(ctx, script)
}

func (m *Machine) try(ctx context.Context, script string) (string, error) {
	session, err := m.client.NewSession()
	if err != nil {
		return "", err
	}
	defer session.Close()
	session.Stdin = strings.NewReader(script)
	// Closing a session does not end the wait for its command, so the wait is left behind when time is up.
	// What it prints goes to a file, which can be read meanwhile.
	printed, err := os.CreateTemp(m.dir, "output")
	if err != nil {
		return "", err
	}
	defer printed.Close()
	session.Stdout, session.Stderr = printed, printed
	ended := make(chan error, 1)
	go func() { ended <- session.Run(`PATH=/usr/sbin:/usr/bin exec sh -ec "$(cat)"`) }()
	select {
	case err = <-ended:
	case <-ctx.Done():
		err = ctx.Err()
	}
	output, readErr := os.ReadFile(printed.Name())
	if err = errors.Join(err, readErr); err != nil {
		err = fmt.Errorf("%s: %w\n%s", script, err, output)
	}
	return strings.TrimSpace(string(output)), err
}

// Shell is Try for a script that must succeed.
func (m *Machine) Shell(script string) string {
	m.t.Helper()
	output, err := m.Try(script)
	check(m.t, err)
	return output
}

// Await repeats a script until it succeeds and its output holds want.
func (m *Machine) Await(want, script string) {
	m.t.Helper()
	m.until(fmt.Sprintf("%q from %s", want, script), pollPause, func() error {
		output, err := m.Try(script)
		if err == nil && !strings.Contains(output, want) {
			return fmt.Errorf("it printed %q", output)
		}
		return err
	})
}

func (m *Machine) until(what string, pause time.Duration, condition func() error) {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(m.ctx, patience)
	defer cancel()
	for err := condition(); err != nil; err = condition() {
		select {
		case <-ctx.Done():
			m.t.Fatalf("ran out of time waiting for %s: %v", what, err)
		case <-time.After(pause):
		}
	}
}

// LogState logs the console, this boot's journals, and the end of each pod's log. A failed test does so by itself.
func (m *Machine) LogState() {
	m.t.Helper()
	console, _ := os.ReadFile(m.file("console"))
	m.t.Logf("the console:\n%s", console)
	if m.client == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), journalLimit-10*time.Second)
	defer cancel()
	state, _ := m.try(ctx, `{ set +e; systemctl --failed --no-legend; systemctl list-jobs --no-legend
		for unit in 'hyperkube*' containerd kubelet; do journalctl --boot --no-hostname --lines=60 --unit="$unit"; done
		tail --lines=15 /var/log/pods/*/*/*.log; } 2>&1 | cut -c-400`)
	m.t.Logf("the machine's state:\n%s", state)
}
