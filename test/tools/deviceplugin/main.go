// Command deviceplugin offers AMD GPUs that do not exist to a real kubelet, through the device plugin API. A container finds those
// that it was given in AMD_VISIBLE_DEVICES. It is a module of its own so that the operator does not depend on gRPC.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

const socketName = "amd-gpu.sock"

func main() {
	dir := flag.String("dir", "", "the kubelet's directory of device plugins")
	gpus := flag.Int("gpus", 0, "how many GPUs to offer")
	flag.Parse()
	if *dir == "" {
		log.Fatal("Give -dir.")
	}
	log.Fatal(serve(context.Background(), *dir, *gpus))
}

// serve registers with the kubelet and answers it until the process is killed.
func serve(ctx context.Context, dir string, gpus int) error {
	socket := filepath.Join(dir, socketName)
	if err := os.Remove(socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", socket)
	if err != nil {
		return err
	}
	server, ended := grpc.NewServer(), make(chan error)
	api.RegisterDevicePluginServer(server, plugin{gpus: gpus})
	// The kubelet calls back before it answers the registration.
	go func() { ended <- server.Serve(listener) }()
	if err := register(ctx, dir); err != nil {
		return fmt.Errorf("registering with the kubelet: %w", err)
	}
	return <-ended
}

func register(ctx context.Context, dir string) error {
	kubelet, err := grpc.NewClient("unix://"+filepath.Join(dir, "kubelet.sock"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer kubelet.Close()
	request := &api.RegisterRequest{Version: api.Version, Endpoint: socketName, ResourceName: "amd.com/gpu"}
	_, err = api.NewRegistrationClient(kubelet).Register(ctx, request, grpc.WaitForReady(true))
	return err
}

// plugin has a fixed number of GPUs, which are always healthy.
type plugin struct {
	api.UnimplementedDevicePluginServer
	gpus int
}

func (plugin) GetDevicePluginOptions(context.Context, *api.Empty) (*api.DevicePluginOptions, error) {
	return &api.DevicePluginOptions{}, nil
}

// ListAndWatch keeps its stream open, since the kubelet takes the end of it for the loss of every device.
func (p plugin) ListAndWatch(_ *api.Empty, stream api.DevicePlugin_ListAndWatchServer) error {
	list := &api.ListAndWatchResponse{}
	for i := range p.gpus {
		list.Devices = append(list.Devices, &api.Device{ID: strconv.Itoa(i), Health: api.Healthy})
	}
	if err := stream.Send(list); err != nil {
		return err
	}
	<-stream.Context().Done()
	return nil
}

func (plugin) Allocate(_ context.Context, request *api.AllocateRequest) (*api.AllocateResponse, error) {
	response := &api.AllocateResponse{}
	for _, container := range request.ContainerRequests {
		response.ContainerResponses = append(response.ContainerResponses, &api.ContainerAllocateResponse{
			Envs: map[string]string{"AMD_VISIBLE_DEVICES": strings.Join(container.DevicesIds, ",")},
		})
	}
	return response, nil
}
