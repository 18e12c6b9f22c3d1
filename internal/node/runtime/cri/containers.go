package cri

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"google.golang.org/grpc"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"hyperpack/internal/node/machine"
)

// SystemContainers lists the containers of the running pods in kube-system, exited ones too.
func (e Endpoint) SystemContainers(ctx context.Context) (containers []machine.Container, err error) {
	pods, err := e.Pods(ctx)
	if err != nil {
		return nil, err
	}
	system := map[string]machine.Pod{}
	for _, pod := range pods {
		if pod.Running && pod.Namespace == "kube-system" {
			system[pod.ID] = pod
		}
	}
	err = e.call(func(connection *grpc.ClientConn) error {
		client := api.NewRuntimeServiceClient(connection)
		listed, err := client.ListContainers(ctx, &api.ListContainersRequest{})
		for _, item := range listed.GetContainers() {
			pod, wanted := system[item.PodSandboxId]
			if !wanted {
				continue
			}
			response, err := client.ContainerStatus(ctx, &api.ContainerStatusRequest{ContainerId: item.Id})
			if failed(err) {
				return err
			} else if s := response.GetStatus(); s != nil {
				containers = append(containers, machine.Container{
					ID: item.Id, Name: item.GetMetadata().GetName(), Pod: pod, Attempt: int(item.GetMetadata().GetAttempt()),
					Running: s.State == api.ContainerState_CONTAINER_RUNNING, Exited: s.State == api.ContainerState_CONTAINER_EXITED,
					Started: time.Unix(0, s.StartedAt), ExitCode: int(s.ExitCode), Reason: s.Reason, Message: s.Message, LogPath: s.LogPath,
				})
			}
		}
		return err
	})
	return containers, err
}

// trialName is the trial pod's name, and the label by which it is found again.
const trialName = "hyperkube-trial"

// TrySandbox starts a pod with no container and removes it, with any that an earlier call left.
//
// The kubelet stops a sandbox that it does not know as soon as it sees it. So the proof is the start
// itself, which succeeds only once the network is up, and nothing is asked of the sandbox afterwards.
func (e Endpoint) TrySandbox(ctx context.Context, sandbox machine.Sandbox) error {
	namespaces := &api.NamespaceOption{Pid: api.NamespaceMode_CONTAINER}
	config := &api.PodSandboxConfig{
		Metadata: &api.PodSandboxMetadata{Name: trialName, Namespace: trialName, Uid: strings.ToLower(rand.Text())},
		Hostname: trialName, Labels: map[string]string{trialName: "true"},
		// Without one, the runtime copies the host's resolv.conf, which may be missing.
		DnsConfig: &api.DNSConfig{Servers: []string{"127.0.0.1"}},
		Linux:     &api.LinuxPodSandboxConfig{SecurityContext: &api.LinuxSandboxSecurityContext{NamespaceOptions: namespaces}},
	}
	if sandbox.HostNetwork {
		config.Hostname, namespaces.Network = "", api.NamespaceMode_NODE
	}
	if sandbox.SystemdCgroups {
		config.Linux.CgroupParent = "/system.slice"
	}
	err := e.call(func(connection *grpc.ClientConn) error {
		_, err := api.NewRuntimeServiceClient(connection).RunPodSandbox(ctx, &api.RunPodSandboxRequest{Config: config})
		return err
	})
	if err != nil {
		// What a broken CNI has half made, it may be unable to remove, and the start's error says why.
		_ = e.removeTrials(ctx, 10*time.Second)
		return err
	}
	return e.removeTrials(ctx, removalLimit)
}

// removeTrials runs even if the caller was interrupted.
func (e Endpoint) removeTrials(ctx context.Context, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	return e.call(func(connection *grpc.ClientConn) error {
		client := api.NewRuntimeServiceClient(connection)
		filter := &api.PodSandboxFilter{LabelSelector: map[string]string{trialName: "true"}}
		listed, err := client.ListPodSandbox(ctx, &api.ListPodSandboxRequest{Filter: filter})
		for _, item := range listed.GetItems() {
			err = errors.Join(err, removePod(ctx, client, item.Id))
		}
		return err
	})
}

// Exec runs a program in a running container, and returns what it printed to stdout and its exit status.
func (e Endpoint) Exec(ctx context.Context, container string, args ...string) (stdout string, status int, err error) {
	// The runtime kills the program after this long, even if the caller has gone.
	const seconds = 30
	err = e.call(func(connection *grpc.ClientConn) error {
		request := &api.ExecSyncRequest{ContainerId: container, Cmd: args, Timeout: seconds}
		response, err := api.NewRuntimeServiceClient(connection).ExecSync(ctx, request)
		stdout, status = string(response.GetStdout()), int(response.GetExitCode())
		return err
	})
	return stdout, status, err
}

// ImagesInUse returns the images of all containers, exited ones too: each by its pod's name for it, and by the runtime's.
func (e Endpoint) ImagesInUse(ctx context.Context) (names []string, err error) {
	err = e.call(func(connection *grpc.ClientConn) error {
		listed, err := api.NewRuntimeServiceClient(connection).ListContainers(ctx, &api.ListContainersRequest{})
		for _, container := range listed.GetContainers() {
			names = append(names, container.GetImage().GetUserSpecifiedImage(), container.GetImage().GetImage(), container.ImageRef, container.ImageId)
		}
		return err
	})
	return names, err
}
