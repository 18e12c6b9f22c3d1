package rollout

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

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
)

const (
	// podLabel keeps the drain from evicting this pod.
	podLabel = "hyperkube/rollout"
	// podSeconds ends the pod of a rollout that was killed. One that lasts longer makes another.
	podSeconds = "3600"
)

// onHost begins a command that runs in the node's own file system. It is all that the image must have.
var onHost = []string{"chroot", "/proc/1/root"}

// remote is another node, reached through a pod there.
type remote struct {
	m    *machine.Machine
	node string
	// ended says why the last pod did, which its successor is likely to repeat.
	ended string
}

func (r *remote) pod() string {
	return fmt.Sprintf("hyperkube-rollout-%.5x", sha256.Sum256([]byte(r.node)))
}

// start succeeds if the pod runs, and otherwise takes one step towards that.
func (r *remote) start(ctx context.Context) error {
	return kube.As(r.m, pki.AdminKubeconfig(r.m), func(admin *kube.Client) error { return r.ensurePod(ctx, admin) })
}

func (r *remote) run(ctx context.Context, stdin io.Reader, s script, args ...string) (string, error) {
	if err := r.start(ctx); err != nil {
		return "", fmt.Errorf("the pod kube-system/%s does not run: %w%s", r.pod(), err, r.ended)
	}
	exec := []string{"exec", "--namespace=kube-system", fmt.Sprint("--stdin=", stdin != nil), "--container=host", r.pod(), "--"}
	command := kubectl(r.m, slices.Concat(exec, onHost, s.command(args))...)
	command.Stdin = stdin
	return runQuoting(ctx, r.m, command)
}

func (r *remote) leave(ctx context.Context) {
	if err := r.m.Poll(ctx, patience, func(ctx context.Context) error {
		return kube.As(r.m, pki.AdminKubeconfig(r.m), func(admin *kube.Client) error { return admin.Pods(metav1.NamespaceSystem).Remove(ctx, r.pod()) })
	}); err != nil {
		r.m.Notef("warning: the pod kube-system/%s stays, and ends within an hour: %v", r.pod(), err)
	}
}

// kubectl returns a command of the linked kubectl, as the cluster's administrator.
func kubectl(m *machine.Machine, args ...string) machine.Command {
	own := []string{component.Kubectl, "--kubeconfig=" + m.Path(pki.AdminKubeconfig(m)), "--cache-dir=" + m.Path("/run/hyperkube/kubectl")}
	return machine.Command{Path: machine.Self, Args: append(own, args...)}
}

var errStarting = errors.New("it has not started yet")

func (r *remote) ensurePod(ctx context.Context, admin *kube.Client) error {
	pod, err := admin.Pods(metav1.NamespaceSystem).Find(ctx, r.pod())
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
		err = admin.Pods(metav1.NamespaceSystem).Remove(ctx, r.pod())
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

func (r *remote) createPod(ctx context.Context, admin *kube.Client) error {
	node, err := admin.Node(ctx, r.node)
	if err != nil {
		return err
	}
	own, err := installed.InUse(r.m)
	if err != nil {
		return err
	}
	image := imageOn(node, own.Release.Registry)
	if image == "" {
		return fmt.Errorf("the node lists no hyperkube image; run `hyperkube node install` there, and add --skip %s", r.node)
	}
	_, err = admin.Pods(metav1.NamespaceSystem).Create(ctx, hostPod(r.pod(), r.node, image), metav1.CreateOptions{})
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

// hostPod needs no pod network, volume or credential, and so starts on any node whose kubelet works.
func hostPod(name, node, image string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{podLabel: "true"}},
		Spec: corev1.PodSpec{
			NodeName: node, HostNetwork: true, HostPID: true, RestartPolicy: corev1.RestartPolicyNever,
			AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
			TerminationGracePeriodSeconds: new(int64(1)),
			Tolerations:                   []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			Containers: []corev1.Container{{
				Name: "host", Image: image, ImagePullPolicy: corev1.PullNever,
				Command:                  slices.Concat(onHost, []string{"sleep", podSeconds}),
				SecurityContext:          &corev1.SecurityContext{Privileged: new(true), RunAsUser: new(int64(0))},
				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
			}},
		},
	}
}
