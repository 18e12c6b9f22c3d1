package health

import (
	"context"
	"regexp"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Fault is what is wrong with a node, in the words of the server that is to blame.
type Fault struct {
	// What names the server and its state. Cause is a line of its log, if one says anything.
	What, Cause string
	// Log is a command that shows more.
	Log, Remedy string
}

// Summary is the fault in one line.
func (f *Fault) Summary() string { return strings.TrimSuffix(f.What+": "+f.Cause, ": ") }

func (f *Fault) Error() string {
	return f.Summary() + "\n  Log:    " + f.Log + "\n  Remedy: " + f.Remedy
}

// Fault explains the state of a server that has a Problem or is Looping.
func (s State) Fault(ctx context.Context, m *machine.Machine, node *state.Node) *Fault {
	f := &Fault{}
	f.Cause, f.Log = s.Cause(ctx, m)
	f.Remedy = Remedy(f.Cause, "correct what its log names"+s.settings(node))
	switch missing := s.missingFile(m); {
	case missing != "":
		f.What, f.Cause = "the pod of "+s.Name+" cannot start", missing+" does not exist"
		f.Remedy = "make that file, or correct its name" + s.settings(node)
	case s.Masked && !s.Up:
		f.What, f.Cause, f.Remedy = s.Unit+" is masked", "", "run `systemctl unmask "+s.Unit+"`"
	case s.Looping():
		f.What = s.Name + " keeps exiting"
	case s.Exited:
		f.What = s.Name + " has exited"
	case s.Up || s.Form == Runtime:
		f.What = s.Name + " is not ready"
		if s.Problem != nil {
			f.What += " (" + Quote(s.Problem.Error()) + ")"
		}
	case s.Form == Unit:
		f.What, f.Remedy = s.Name+" does not run", "run `systemctl start "+s.Unit+"`"
	default:
		f.What = "the pod of " + s.Name + " has not started"
		f.Remedy = Remedy(f.Cause, "correct what the kubelet's log names; `hyperkube node check` looks at the images and the manifests")
	}
	return f
}

// settings says where the operator configures the server, as the end of a sentence.
func (s State) settings(node *state.Node) string {
	c, err := component.Find(s.Name)
	_, recorded := node.Server(s.Name)
	switch {
	case s.Form == Pod:
		return "; its settings are the ConfigMap " + s.Name + " in kube-system"
	case err != nil || c.Server == nil:
		return ""
	case s.Form == StaticPod && !recorded:
		return "; its flags are in " + c.ManifestFile()
	}
	text := "; its flags come from " + c.Server.ArgsKey + " in " + component.KubeEnvFile
	if s.Form == Unit {
		text += " and from /etc/default/" + c.Name
	}
	if c.Name == component.Kubelet {
		text += ", and its settings from " + component.KubeletDropInDir
	}
	return text
}

// remedies holds the causes whose remedy is not in the server's settings. The first match counts.
var remedies = []struct {
	cause  *regexp.Regexp
	remedy string
}{
	{regexp.MustCompile(`address already in use`), "stop the program that holds the port; `ss -ltnp` names it"},
	{regexp.MustCompile(`no space left on device`), "make room on the disk; `hyperkube node check` says which is full"},
	{regexp.MustCompile(`database space exceeded`), "make room in etcd; `hyperkube node check` says how"},
	{regexp.MustCompile(`lack of memory|cannot allocate memory`), "give the machine more memory, or stop what else uses it"},
	{regexp.MustCompile(`has expired or is not yet valid`), "set the clock right; if it is, `hyperkube node check` names the certificate"},
	{regexp.MustCompile(`storage factory|etcd-client|etcd failed`),
		"see that its etcd answers: the node's own, or those in ETCD_SERVERS with the ETCD_*_FILE keys"},
	{regexp.MustCompile(`swap on is not supported`), "run `swapoff -a`, or add --fail-swap-on=false to KUBELET_ARGS"},
	{regexp.MustCompile(`cgroup v1`), "boot with systemd.unified_cgroup_hierarchy=1, or add --fail-cgroupv1=false to KUBELET_ARGS"},
	{regexp.MustCompile(`no nameservers found|plugin/loop|resolv\.conf: no such file`),
		"name a nameserver that is not on loopback in /etc/resolv.conf"},
	{regexp.MustCompile(`failed to find plugin`), "install containernetworking-plugins where the runtime looks for them"},
	{regexp.MustCompile(`ErrImage|ImagePull|failed to (get sandbox|pull) image`),
		"run `hyperkube node load-images`, with an archive of the image if the release lacks it"},
	{regexp.MustCompile(`no IP addresses available`), "remove pods from this node, whose range is used up"},
	{regexp.MustCompile(`network for sandbox|pod network sandbox|cni plugin not initialized`),
		"correct or remove the first file in /etc/cni/net.d, or what its plugin names"},
}

// Remedy returns the remedy for a cause, if it has one of its own, and otherwise the usual one.
func Remedy(cause, usual string) string {
	for _, each := range remedies {
		if each.cause.MatchString(cause) {
			return each.remedy
		}
	}
	return usual
}
