// Package remote runs commands on another node through a privileged pod there, as any administrator of the cluster can.
package remote

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
)

// Label keeps a rollout's drain from evicting such a pod.
const Label = "hyperkube/rollout"

// onHost begins a command that runs in the node's own file system. It is all that the image must have.
var onHost = []string{"chroot", "/proc/1/root"}

// Pod is the way to another node.
type Pod struct {
	*machine.Machine
	Node string
	// Purpose and Owner keep the pod apart from that of other work, and of another control plane.
	Purpose, Owner string
	// Lifetime ends the pod of work that was killed. Work that lasts longer makes another.
	Lifetime time.Duration
	// ended says why the last pod did, which its successor is likely to repeat.
	ended string
}

func (r *Pod) name() string {
	return fmt.Sprintf("hyperkube-%s-%.5x", r.Purpose, sha256.Sum256([]byte(path.Join(r.Owner, r.Node))))
}

// Start succeeds if the pod runs, and otherwise takes one step towards that.
func (r *Pod) Start(ctx context.Context) error {
	return kube.As(r.Machine, pki.AdminKubeconfig(r.Machine), func(admin *kube.Client) error { return r.ensurePod(ctx, admin) })
}

// Run runs a command on the node, as root. Its error is as RunQuoting's.
func (r *Pod) Run(ctx context.Context, command machine.Command) (string, error) {
	if err := r.Start(ctx); err != nil {
		return "", fmt.Errorf("the pod kube-system/%s does not run: %w%s", r.name(), err, r.ended)
	}
	exec := []string{"exec", "--namespace=kube-system", fmt.Sprint("--stdin=", command.Stdin != nil), "--container=host", r.name(), "--"}
	kubectl := Kubectl(r.Machine, slices.Concat(exec, onHost, command.Args)...)
	command.Path, command.Args = kubectl.Path, kubectl.Args
	return RunQuoting(ctx, r.Machine, command)
}

// Leave removes the pod.
func (r *Pod) Leave(ctx context.Context) {
	if err := r.Poll(ctx, 2*time.Minute, func(ctx context.Context) error {
		return kube.As(r.Machine, pki.AdminKubeconfig(r.Machine), func(admin *kube.Client) error {
			return admin.Pods(metav1.NamespaceSystem).Remove(ctx, r.name())
		})
	}); err != nil {
		r.Notef("warning: the pod kube-system/%s stays, and ends within %.0f h: %v", r.name(), r.Lifetime.Hours(), err)
	}
}

// Kubectl returns a command of the linked kubectl, as the cluster's administrator.
func Kubectl(m *machine.Machine, args ...string) machine.Command {
	own := []string{component.Kubectl, "--kubeconfig=" + m.Path(pki.AdminKubeconfig(m)), "--cache-dir=" + m.Path("/run/hyperkube/kubectl")}
	return machine.Command{Path: machine.Self, Args: append(own, args...)}
}

// RunQuoting fails with the program's stderr, and not with its command line.
func RunQuoting(ctx context.Context, m *machine.Machine, command machine.Command) (string, error) {
	var said strings.Builder
	command.Stderr = io.MultiWriter(&said, cmp.Or(command.Stderr, io.Discard))
	output, err := m.Programs.Run(ctx, command)
	switch {
	case err == nil:
		return output, nil
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case said.Len() > 0:
		return "", errors.New(strings.TrimSpace(said.String()))
	}
	return "", err
}

var errStarting = errors.New("it has not started yet")

func (r *Pod) ensurePod(ctx context.Context, admin *kube.Client) error {
	pod, err := admin.Pods(metav1.NamespaceSystem).Find(ctx, r.name())
	switch {
	case err != nil:
		return err
	case pod == nil:
		return r.createPod(ctx, admin)
	case pod.DeletionTimestamp != nil:
		return errors.New("an earlier one is still stopping")
	case pod.Status.Phase == corev1.PodRunning:
		return nil
	case pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded:
		r.ended = "; the last one ended with: " + statusText(pod)
		err = admin.Pods(metav1.NamespaceSystem).Remove(ctx, r.name())
	case statusText(pod) != "":
		return errors.New(statusText(pod))
	}
	return errors.Join(errStarting, err)
}

func statusText(pod *corev1.Pod) string {
	words := []string{pod.Status.Reason, pod.Status.Message}
	for _, container := range pod.Status.ContainerStatuses {
		if s := container.State.Waiting; s != nil {
			words = append(words, s.Reason, s.Message)
		}
		if s := container.State.Terminated; s != nil {
			words = append(words, s.Reason, s.Message)
		}
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func (r *Pod) createPod(ctx context.Context, admin *kube.Client) error {
	node, err := admin.Node(ctx, r.Node)
	if err != nil {
		return err
	}
	own, err := installed.InUse(r.Machine)
	if err != nil {
		return err
	}
	image := imageOn(node, own.Release.Registry)
	if image == "" {
		return fmt.Errorf("the node lists no hyperkube image; run `hyperkube node install` there, and give a rollout --skip %s", r.Node)
	}
	_, err = admin.Pods(metav1.NamespaceSystem).Create(ctx, r.manifest(image), metav1.CreateOptions{})
	return cmp.Or(err, errStarting)
}

// imageOn returns a hyperkube image that the node has, or "". That of its own release is best, since it is pinned.
func imageOn(node *corev1.Node, registry string) (found string) {
	tag := node.Labels[kube.ReleaseLabel]
	for _, image := range node.Status.Images {
		for _, name := range image.Names {
			repository, itsTag, _ := strings.Cut(path.Base(name), ":")
			if repository == releaseinfo.HyperkubeImage && itsTag == tag {
				return name
			} else if repository == releaseinfo.HyperkubeImage {
				found = name
			}
		}
	}
	// A Node lists only its 50 largest images, and those late.
	if found == "" && tag != "" {
		return registry + "/" + releaseinfo.HyperkubeImage + ":" + tag
	}
	return found
}

// manifest needs no pod network, volume or credential, and so starts on any node whose kubelet works.
func (r *Pod) manifest(image string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: r.name(), Labels: map[string]string{Label: "true"}},
		Spec: corev1.PodSpec{
			NodeName: r.Node, HostNetwork: true, HostPID: true, RestartPolicy: corev1.RestartPolicyNever,
			AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
			TerminationGracePeriodSeconds: new(int64(1)),
			Tolerations:                   []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			Containers: []corev1.Container{{
				Name: "host", Image: image, ImagePullPolicy: corev1.PullNever,
				Command:                  slices.Concat(onHost, []string{"sleep", fmt.Sprint(int(r.Lifetime.Seconds()))}),
				SecurityContext:          &corev1.SecurityContext{Privileged: new(true), RunAsUser: new(int64(0))},
				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
			}},
		},
	}
}
