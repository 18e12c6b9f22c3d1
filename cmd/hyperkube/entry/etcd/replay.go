package etcd

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// stallLimit is how long etcd may go without reading or writing.
const stallLimit = 2 * time.Minute

// replay runs a release's etcd on a data folder, out of every client's reach, until it is ready, and
// stops it. Its database then has every write in its log, which a restore would ignore. It is not this
// binary's etcd, since a newer one would raise the data's version, and an older one refuse it.
func replay(hyperkube, dataDir, name string) error {
	// A socket's path is short, so these are relative.
	if err := os.Chdir(dataDir); err != nil {
		return err
	}
	notices, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: "notify"})
	if err != nil {
		return err
	}
	defer notices.Close()
	var log strings.Builder
	server := &exec.Cmd{
		Path: hyperkube, Env: []string{"NOTIFY_SOCKET=notify"}, Stderr: &log,
		SysProcAttr: &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL},
		Args: []string{
			"etcd", "--data-dir=.", "--name=" + name, "--log-level=error", "--quota-backend-bytes=-1",
			"--listen-peer-urls=unix://peer:0", "--listen-client-urls=unix://client:0", "--advertise-client-urls=unix://client:0",
			"--heartbeat-interval=20", "--election-timeout=200",
		},
	}
	if err := server.Start(); err != nil {
		return err
	}
	ready, exited := make(chan error, 1), make(chan error, 1)
	go func() {
		_, err := notices.Read(make([]byte, 64))
		ready <- err
	}()
	go func() { exited <- server.Wait() }()
	for work, told := "", false; ; {
		select {
		case err := <-ready:
			if err := errors.Join(err, server.Process.Signal(syscall.SIGTERM)); err != nil {
				return err
			}
			told = true
		case err := <-exited:
			// After it has closed its database, etcd ends by the signal that it was sent.
			if status, _ := server.ProcessState.Sys().(syscall.WaitStatus); status.Signal() == syscall.SIGTERM && told {
				return nil
			}
			return fmt.Errorf("that release's etcd cannot run on the snapshot: %.1000s (%w)", strings.TrimSpace(log.String()), err)
		case <-time.After(stallLimit):
			before := work
			if work = diskWork(server.Process.Pid); work == before {
				return errors.Join(errors.New("that release's etcd hangs on the snapshot"), server.Process.Kill())
			}
		}
	}
}

// diskWork returns the kernel's counts of the bytes that a process has moved from and to a disk.
func diskWork(pid int) string {
	counters, _ := os.ReadFile(fmt.Sprintf("/proc/%d/io", pid))
	_, ofDisks, _ := strings.Cut(string(counters), "read_bytes")
	return ofDisks
}
