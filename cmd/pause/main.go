// Command pause holds a pod's namespaces open, and reaps the orphans that it inherits as PID 1.
package main

import (
	"os"
	"os/signal"
	"syscall"
)

func main() {
	// Runtimes' smoke tests ask upstream's pause for its version.
	if len(os.Args) > 1 && os.Args[1] == "-v" {
		_, _ = os.Stdout.WriteString("pause (hyperpack)\n")
		return
	}
	stop, child := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGINT, syscall.SIGTERM)
	signal.Notify(child, syscall.SIGCHLD)
	for {
		reap()
		select {
		case <-stop:
			return
		case <-child:
		}
	}
}

// reap collects every child that has ended, since one signal may stand for several.
func reap() {
	for {
		if pid, _ := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); pid <= 0 {
			return
		}
	}
}
