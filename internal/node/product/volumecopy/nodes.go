package volumecopy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/feature"
	"hyperpack/internal/node/remote"
	"hyperpack/internal/node/state"
)

const (
	// apiPatience covers a restart of the API server, and kubeletPatience one of a node's kubelet.
	apiPatience, kubeletPatience = time.Minute, 30 * time.Second
	podPatience                  = 2 * time.Minute
	podLifetime                  = 24 * time.Hour
)

// nodes reaches the cluster's nodes from this control plane.
type nodes struct {
	m   *machine.Machine
	own *state.Node
	// purpose tells this work's pods from those of other work.
	purpose string
	mutex   sync.Mutex
	reached map[string]*reached
}

type reached struct {
	once sync.Once
	pod  *remote.Pod
	err  error
}

func newNodes(m *machine.Machine, own *state.Node, purpose string) *nodes {
	return &nodes{m: m, own: own, purpose: purpose, reached: map[string]*reached{}}
}

func (n *nodes) asAdmin(do func(*kube.Client) error) error {
	return kube.As(n.m, pki.AdminKubeconfig(n.m), do)
}

// ask repeats a request while the API server does not answer.
func (n *nodes) ask(ctx context.Context, do func(context.Context, *kube.Client) error) error {
	return n.m.Poll(ctx, apiPatience, func(ctx context.Context) error {
		return n.asAdmin(func(admin *kube.Client) error { return do(ctx, admin) })
	})
}

func (n *nodes) podsOn(ctx context.Context, node string) (pods []corev1.Pod, err error) {
	err = n.ask(ctx, func(ctx context.Context, admin *kube.Client) (err error) {
		pods, err = admin.Pods("").All(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
		return err
	})
	return pods, err
}

// ping goes the way of an exec. A Node stays Ready for a while after its machine has gone, and after a restore.
func (n *nodes) ping(ctx context.Context, node string) error {
	return n.asAdmin(func(admin *kube.Client) error {
		_, err := admin.Raw(ctx, "/api/v1/nodes/"+node+"/proxy/healthz")
		if apierrors.IsNotFound(err) {
			return machine.Permanent(fmt.Errorf("the cluster has no node %s; join a machine under that name", node))
		} else if err != nil {
			return fmt.Errorf("%s does not answer; start it, or join a new machine under that name", node)
		}
		return nil
	})
}

// reach returns the pod on another node, or nil for this one. It tries each node once.
func (n *nodes) reach(ctx context.Context, node string) (*remote.Pod, error) {
	if node == n.own.Name {
		return nil, nil
	}
	n.mutex.Lock()
	r := cmp.Or(n.reached[node], &reached{})
	n.reached[node] = r
	n.mutex.Unlock()
	r.once.Do(func() {
		if r.err = n.m.Poll(ctx, kubeletPatience, func(ctx context.Context) error { return n.ping(ctx, node) }); r.err != nil {
			return
		}
		r.pod = &remote.Pod{Machine: n.m, Node: node, Purpose: n.purpose, Owner: n.own.Name, Lifetime: podLifetime}
		r.err = n.m.Poll(ctx, podPatience, func(context.Context) error {
			// A busy node may take longer to start a process in a pod than Poll allows a try.
			ctx, cancel := context.WithTimeout(ctx, podPatience/2)
			defer cancel()
			features, err := r.pod.Run(ctx, machine.Command{Args: []string{"/" + installtree.Binary, "node", feature.Verb}})
			if err == nil && features == "" {
				return io.ErrUnexpectedEOF
			} else if err == nil && !feature.Parse(features)[feature.VolumeBackups] {
				return machine.Permanent(fmt.Errorf("the release on %s is from before backups held volumes; upgrade it", node))
			}
			return err
		})
	})
	return r.pod, r.err
}

// leave removes the pods.
func (n *nodes) leave(ctx context.Context) {
	for _, r := range n.reached {
		if r.pod != nil {
			r.pod.Leave(context.WithoutCancel(ctx))
		}
	}
	clear(n.reached)
}

// stream has a node serve a request, which the input follows.
func (n *nodes) stream(ctx context.Context, node string, q request, input io.Reader, output io.Writer) error {
	line, err := json.Marshal(q)
	if err != nil {
		return err
	}
	input = io.MultiReader(bytes.NewReader(append(line, '\n')), input)
	pod, err := n.reach(ctx, node)
	if err != nil {
		return err
	} else if pod == nil {
		return Serve(ctx, n.m, input, output)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go n.watch(ctx, node, cancel)
	// With pipes of our own, the end of the process waits for no input, and a slow disk has time for the last bytes.
	stdin, to, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdin.Close()
	go func() {
		// The node reports an input that ends early.
		_, _ = io.Copy(to, input)
		to.Close()
	}()
	from, stdout, err := os.Pipe()
	if err != nil {
		return err
	}
	copied := make(chan error, 1)
	go func() {
		_, err := io.Copy(output, from)
		copied <- errors.Join(err, from.Close())
	}()
	var said strings.Builder
	_, err = pod.Run(ctx, machine.Command{Args: []string{"/" + installtree.Binary, "node", Verb}, Stdin: stdin, Stdout: stdout, Stderr: &said})
	if stdout.Close(); err == nil && said.Len() > 0 {
		n.m.Notef("%s: %s", node, strings.TrimSpace(said.String()))
	}
	return cmp.Or(err, <-copied)
}

// watch ends a stream from a node that has gone, which TCP would wait on for a quarter of an hour.
func (n *nodes) watch(ctx context.Context, node string, cancel context.CancelCauseFunc) {
	const every, tries = 10 * time.Second, 4
	for failures := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(every):
		}
		err := machine.Briefly(ctx, func(ctx context.Context) error { return n.ping(ctx, node) })
		if failures++; err == nil {
			failures = 0
		} else if failures == tries {
			cancel(err)
		}
	}
}

// call is stream for a request that has an answer for each folder.
func (n *nodes) call(ctx context.Context, node, op string, input io.Reader, folders ...folder) (answers []answer, err error) {
	var output bytes.Buffer
	if err := n.stream(ctx, node, request{Op: op, Folders: folders}, cmp.Or(input, io.Reader(strings.NewReader(""))), &output); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(output.Bytes(), &answers); err != nil || len(answers) != len(folders) {
		return nil, fmt.Errorf("the connection to %s ended before its answer; try again", node)
	}
	return answers, nil
}
