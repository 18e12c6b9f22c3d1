package runtimeconfig

import (
	"os"
	"slices"
	"time"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
)

// trustStore is where Go's programs read the host's CAs, on any distribution.
var trustStore = []string{
	"/etc/ssl/certs", "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs", "/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

// TrustChanged reports whether the host's CAs have changed since the runtime started. It reads them only once.
func TrustChanged(m *machine.Machine, runtime cri.Runtime) bool {
	return slices.ContainsFunc(trustStore, func(name string) bool {
		info, err := os.Stat(m.Path(name))
		// The kubelet makes an empty folder there for a pod that mounts it, as kubeadm's do.
		return err == nil && sinceStart(m, runtime, info.ModTime()) && (!info.IsDir() || len(m.Glob(name+"/*")) > 0)
	})
}

// sinceStart reports whether a file's date lies after the start of the runtime, which makes its socket
// just after it has read its files. A date in the future says nothing.
func sinceStart(m *machine.Machine, runtime cri.Runtime, modified time.Time) bool {
	socket, err := os.Stat(m.Path(runtime.Endpoint.Socket()))
	return err == nil && modified.After(socket.ModTime()) && modified.Before(m.Clock.Now().Add(time.Minute))
}
