// Package kubeenv reads kube-env, the flat YAML or shell-style file that holds a node's own settings.
// The file is parsed and never executed, and nothing in it is expanded.
package kubeenv

import (
	"bytes"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/flaglist"
)

// MaxSize is the most that a kube-env may hold. One with embedded certificates has about 20 KiB.
const MaxSize = 1 << 20

// Mode is how a node runs its components.
type Mode string

// The values of KUBE_MODE.
const (
	Pods    Mode = "pods"
	Units   Mode = "units"
	Kubeadm Mode = "kubeadm"
)

// Secret is text that formatting and JSON hide. Convert it to a string to use it.
type Secret string

// Format prints a placeholder, whatever the verb.
func (Secret) Format(f fmt.State, _ rune) { fmt.Fprint(f, "[secret]") }

// MarshalText returns a placeholder.
func (s Secret) MarshalText() ([]byte, error) { return fmt.Append(nil, s), nil }

// Env is what a kube-env says. A key that is absent or empty leaves its field zero.
type Env struct {
	ControlPlane bool
	// APIServerHost is a name or an address, without brackets.
	APIServerHost string
	APIServerPort int
	// ListenPort is the API server's own, where a balancer in front of it has another.
	ListenPort int
	// Balancer turns a worker's local one on or off.
	Balancer *bool
	Mode     Mode
	NodeName string
	NodeIP   netip.Addr
	// ServiceRanges and PodRanges hold one range, or one of each IP family.
	ServiceRanges []netip.Prefix
	PodRanges     []netip.Prefix
	DNSServers    []netip.Addr
	DNSDomain     string
	ExtraSANs     []string
	ProxyMode     string
	Registry      string
	// RuntimeEndpoint is the CRI socket: unix:///run/containerd/containerd.sock.
	RuntimeEndpoint string
	// EtcdServers is empty where the embedded etcd is used.
	EtcdServers  []string
	EtcdCAFile   string
	EtcdCertFile string
	EtcdKeyFile  string
	EtcdDataDir  string
	JoinToken    Secret
	Addons       []string
	// NoBridge leaves the pods' network to a CNI that has not been installed yet.
	NoBridge bool
	// Builtins and Cluster are the cluster's.
	Builtins        builtin.Choice
	Cluster         builtin.Values
	RegistryMirrors []Mirror
	// HTTPProxy and HTTPSProxy are URLs, which may hold a password.
	HTTPProxy, HTTPSProxy Secret
	NoProxy               []string
	// EncryptSecrets is nil where the key is left out.
	EncryptSecrets *bool
	Backup         Backup
	// Args holds more flags, by component name.
	Args map[string]flaglist.List

	// Warnings name the keys that were ignored.
	Warnings []string
}

// assignment is one key of the file, in either syntax.
type assignment struct {
	key  string
	line int
	text string
	// items is set instead of text where YAML gives a list.
	items []string
	// nested marks a YAML value that is neither text nor a list of text.
	nested bool
}

// lineError is a fault at a known line.
type lineError struct {
	line int
	err  error
}

func (e lineError) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.err) }
func (e lineError) Unwrap() error { return e.err }

func errorAt(line int, format string, a ...any) error {
	return lineError{line, fmt.Errorf(format, a...)}
}

// ReadFile returns the bytes of a settings file, reading no more than Text needs to refuse it.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%w; check the path", err)
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxSize+1))
}

// Read parses the kube-env at path. If there is none, the error matches fs.ErrNotExist.
func Read(path string) (*Env, error) {
	data, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse reads a kube-env. The name is for messages.
func Parse(name string, data []byte) (*Env, error) { return Defaults(nil).Parse(name, data) }

// readAssignments reads a kube-env in either syntax.
func readAssignments(data []byte) ([]assignment, error) {
	text, err := Text(data)
	if err != nil {
		return nil, err
	}
	read := readYAML
	if isShell(text) {
		read = readShell
	}
	assignments, err := read(text)
	if err != nil {
		// Text pasted from a web page has these, and they look like the spaces that the syntax needs.
		if before, _, found := strings.Cut(text, "\u00a0"); found {
			err = fmt.Errorf("%w (line %d has a no-break space; replace it with a plain one)", err, strings.Count(before, "\n")+1)
		}
		return nil, err
	}
	return assignments, nil
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// decodeBOM removes a byte order mark, and converts from UTF-16 if the mark says so. It checks nothing else.
func decodeBOM(data []byte) ([]byte, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return decoded, err
}

// Text returns a settings file as UTF-8 with Unix line ends and no byte order mark.
func Text(data []byte) (string, error) {
	if len(data) > MaxSize {
		return "", fmt.Errorf("it is larger than %d MiB; check that this is the right file", MaxSize>>20)
	}
	data, err := decodeBOM(data)
	if err != nil {
		return "", err
	}
	for i, line := range bytes.Split(data, []byte("\n")) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return "", errorAt(i+1, "this is not UTF-8 text; save the file as UTF-8")
		}
	}
	return lineEnds.Replace(string(data)), nil
}
