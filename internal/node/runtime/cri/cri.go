// Package cri asks a container runtime what the kubelet would ask it.
package cri

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/wait"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"hyperpack/internal/node/machine"
)

// Endpoint is a runtime's socket, as unix:///PATH. Each call connects afresh, so a runtime that was
// restarted is reached at once.
type Endpoint string

func (e Endpoint) call(do func(*grpc.ClientConn) error) error {
	connection, err := grpc.NewClient(string(e), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer connection.Close()
	switch err := do(connection); {
	case err == nil:
		return nil
	case status.Code(err) == codes.Unimplemented:
		return machine.Permanent(fmt.Errorf(
			`%s does not serve CRI v1; take "cri" out of disabled_plugins in containerd's config.toml, and restart it`,
			e))
	default:
		return fmt.Errorf("%s: %s", e, status.Convert(err).Message())
	}
}

// Status fails unless the runtime says that it is ready.
func (e Endpoint) Status(ctx context.Context) (config machine.RuntimeConfig, err error) {
	err = e.call(func(connection *grpc.ClientConn) error {
		response, err := api.NewRuntimeServiceClient(connection).Status(ctx, &api.StatusRequest{Verbose: true})
		if err != nil {
			return err
		}
		for _, condition := range response.GetStatus().GetConditions() {
			if condition.Type == api.RuntimeReady && !condition.Status {
				return errors.New("not ready: " + condition.Message)
			}
		}
		if text := response.Info["config"]; text != "" {
			return json.Unmarshal([]byte(text), &config)
		}
		return nil
	})
	if err == nil {
		config.PID = e.listener(ctx)
	}
	return config, err
}

// Version returns what a Node reports of the runtime, such as containerd://2.3.7.
func (e Endpoint) Version(ctx context.Context) (version string, err error) {
	err = e.call(func(connection *grpc.ClientConn) error {
		response, err := api.NewRuntimeServiceClient(connection).Version(ctx, &api.VersionRequest{})
		if err == nil {
			version = response.RuntimeName + "://" + response.RuntimeVersion
		}
		return err
	})
	return version, err
}

// listener returns the ID of the process behind the socket, or 0.
func (e Endpoint) listener(ctx context.Context) (pid int) {
	connection, err := new(net.Dialer).DialContext(ctx, "unix", e.Socket())
	if err != nil {
		return 0
	}
	defer connection.Close()
	if raw, err := connection.(*net.UnixConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				pid = int(peer.Pid)
			}
		})
	}
	return pid
}

// ImageIDs returns the ID of the image that the runtime has under each name, where it has one.
func (e Endpoint) ImageIDs(ctx context.Context, names []string) (map[string]string, error) {
	ids := map[string]string{}
	return ids, e.call(func(connection *grpc.ClientConn) error {
		for _, name := range names {
			response, err := api.NewImageServiceClient(connection).ImageStatus(ctx,
				&api.ImageStatusRequest{Image: &api.ImageSpec{Image: name}})
			if err != nil {
				return err
			}
			ids[name] = response.GetImage().GetId()
		}
		return nil
	})
}

// Pods lists the sandboxes, stopped ones too.
func (e Endpoint) Pods(ctx context.Context) (pods []machine.Pod, err error) {
	err = e.call(func(connection *grpc.ClientConn) error {
		response, err := api.NewRuntimeServiceClient(connection).ListPodSandbox(ctx, &api.ListPodSandboxRequest{})
		for _, item := range response.GetItems() {
			pods = append(pods, machine.Pod{
				ID: item.Id, Namespace: item.GetMetadata().GetNamespace(), Name: item.GetMetadata().GetName(), Labels: item.Labels,
				Static: item.Annotations["kubernetes.io/config.source"] == "file", Running: item.State == api.PodSandboxState_SANDBOX_READY,
			})
		}
		return err
	})
	return pods, err
}

const (
	// stopSeconds is how long a container gets to stop by itself.
	stopSeconds  = 5
	removalLimit = 2 * time.Minute
	removalPause = 200 * time.Millisecond
)

// RemovePods stops the pods side by side, and returns when they are gone.
func (e Endpoint) RemovePods(ctx context.Context, pods []machine.Pod) error {
	ctx, cancel := context.WithTimeout(ctx, removalLimit)
	defer cancel()
	return errors.Join(machine.SideBySide(pods, func(pod machine.Pod) (failure error) {
		// A running kubelet may start a container again in the instant before its sandbox stops.
		_ = wait.PollUntilContextCancel(ctx, removalPause, true, func(ctx context.Context) (bool, error) {
			failure = e.call(func(connection *grpc.ClientConn) error {
				return removePod(ctx, api.NewRuntimeServiceClient(connection), pod.ID)
			})
			return failure == nil || machine.IsPermanent(failure), nil
		})
		return failure
	})...)
}

func removePod(ctx context.Context, client api.RuntimeServiceClient, id string) error {
	// Stopping the sandbox would kill its containers without warning.
	containers, err := client.ListContainers(ctx, &api.ListContainersRequest{Filter: &api.ContainerFilter{PodSandboxId: id}})
	if err != nil {
		return err
	}
	for _, container := range containers.Containers {
		if _, err := client.StopContainer(ctx, &api.StopContainerRequest{ContainerId: container.Id, Timeout: stopSeconds}); failed(err) {
			return err
		}
	}
	if _, err := client.StopPodSandbox(ctx, &api.StopPodSandboxRequest{PodSandboxId: id}); failed(err) {
		return err
	}
	if _, err := client.RemovePodSandbox(ctx, &api.RemovePodSandboxRequest{PodSandboxId: id}); failed(err) {
		return err
	}
	return nil
}

// failed ignores the error for what the kubelet removed first.
func failed(err error) bool { return err != nil && status.Code(err) != codes.NotFound }
