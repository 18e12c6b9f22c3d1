package cri

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"hyperpack/internal/node/machine"
)

// sandboxServer keeps sandboxes, each with a container of the same ID that has exited.
type sandboxServer struct {
	api.UnimplementedRuntimeServiceServer
	pods    []*api.PodSandbox
	started *api.PodSandboxConfig
	// onStart is what happens once a sandbox is half made.
	onStart func() error
}

func (s *sandboxServer) serve(t *testing.T) Endpoint {
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	api.RegisterRuntimeServiceServer(server, s)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return Endpoint("unix://" + socket)
}

func (s *sandboxServer) RunPodSandbox(_ context.Context, r *api.RunPodSandboxRequest) (*api.RunPodSandboxResponse, error) {
	s.started, s.pods = r.Config, append(s.pods, &api.PodSandbox{Id: r.Config.Metadata.Uid, Labels: r.Config.Labels})
	return &api.RunPodSandboxResponse{}, s.onStart()
}

func (s *sandboxServer) ListPodSandbox(_ context.Context, r *api.ListPodSandboxRequest) (*api.ListPodSandboxResponse, error) {
	return &api.ListPodSandboxResponse{Items: slices.DeleteFunc(slices.Clone(s.pods), func(p *api.PodSandbox) bool {
		return r.Filter != nil && p.Labels[trialName] != r.Filter.LabelSelector[trialName]
	})}, nil
}

func (s *sandboxServer) StopPodSandbox(context.Context, *api.StopPodSandboxRequest) (*api.StopPodSandboxResponse, error) {
	return nil, status.Error(codes.NotFound, "the kubelet was quicker")
}

func (s *sandboxServer) RemovePodSandbox(_ context.Context, r *api.RemovePodSandboxRequest) (*api.RemovePodSandboxResponse, error) {
	s.pods = slices.DeleteFunc(s.pods, func(p *api.PodSandbox) bool { return p.Id == r.PodSandboxId })
	return &api.RemovePodSandboxResponse{}, nil
}

func (s *sandboxServer) ListContainers(_ context.Context, r *api.ListContainersRequest) (*api.ListContainersResponse, error) {
	response := &api.ListContainersResponse{}
	for _, pod := range s.pods {
		if r.Filter == nil {
			response.Containers = append(response.Containers, &api.Container{Id: pod.Id, PodSandboxId: pod.Id})
		}
	}
	return response, nil
}

func (s *sandboxServer) ContainerStatus(_ context.Context, r *api.ContainerStatusRequest) (*api.ContainerStatusResponse, error) {
	if r.ContainerId == "collected" {
		return nil, status.Error(codes.NotFound, "gone")
	}
	return &api.ContainerStatusResponse{Status: &api.ContainerStatus{State: api.ContainerState_CONTAINER_EXITED, ExitCode: 2}}, nil
}

func TestNoTrialIsLeft(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	for _, each := range []struct {
		want    string
		onStart func() error
	}{
		{"", func() error { return nil }},
		{"no plugin", func() error { return errors.New("no plugin") }},
		{"canceled", func() error { interrupt(); return context.Canceled }},
	} {
		s := &sandboxServer{onStart: each.onStart, pods: []*api.PodSandbox{{Id: "a user's"}, {Id: "a killed run's", Labels: map[string]string{trialName: "true"}}}}
		err := s.serve(t).TrySandbox(ctx, machine.Sandbox{SystemdCgroups: true})
		if (err == nil) != (each.want == "") || err != nil && !strings.Contains(err.Error(), each.want) {
			t.Errorf("want %q, got %v", each.want, err)
		}
		if len(s.pods) != 1 || s.pods[0].Id != "a user's" || !strings.HasSuffix(s.started.Linux.CgroupParent, ".slice") {
			t.Errorf("%q: left %v of %v", each.want, s.pods, s.started)
		}
	}
}

func TestSystemContainers(t *testing.T) {
	system := &api.PodSandboxMetadata{Namespace: "kube-system"}
	s := &sandboxServer{pods: []*api.PodSandbox{
		{Id: "wanted", Metadata: system}, {Id: "collected", Metadata: system}, {Id: "a user's"},
		{Id: "of the last boot", Metadata: system, State: api.PodSandboxState_SANDBOX_NOTREADY},
	}}
	got, err := s.serve(t).SystemContainers(t.Context())
	if err != nil || len(got) != 1 || got[0].ID != "wanted" || !got[0].Exited || got[0].ExitCode != 2 {
		t.Error(got, err)
	}
}
