// Command scheduler is kube-scheduler with one more plugin, and a flag for it.
package main

import (
	"context"
	"os"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/component-base/cli"
	framework "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
)

var stamp string

// stamper binds a pod itself, and leaves an annotation on it.
type stamper struct{ framework.Handle }

func (stamper) Name() string { return "Stamper" }

func (s stamper) Bind(ctx context.Context, _ framework.CycleState, pod *v1.Pod, node string) *framework.Status {
	return framework.AsStatus(s.ClientSet().CoreV1().Pods(pod.Namespace).Bind(ctx, &v1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, Annotations: map[string]string{"stamp": stamp}},
		Target:     v1.ObjectReference{Kind: "Node", Name: node},
	}, metav1.CreateOptions{}))
}

func main() {
	command := app.NewSchedulerCommand(app.WithPlugin("Stamper",
		func(_ context.Context, _ runtime.Object, handle framework.Handle) (framework.Plugin, error) {
			return stamper{handle}, nil
		}))
	command.Flags().StringVar(&stamp, "stamp", "", "the annotation for each pod that is placed")
	os.Exit(cli.Run(command))
}
