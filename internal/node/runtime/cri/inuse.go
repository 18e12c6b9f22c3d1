package cri

import (
	"context"

	"google.golang.org/grpc"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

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
