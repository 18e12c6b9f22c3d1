package cri

import (
	"context"

	"google.golang.org/grpc"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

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
