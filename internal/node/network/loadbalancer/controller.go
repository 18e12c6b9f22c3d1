package loadbalancer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// metalLB is the definition by which we know that MetalLB, which takes every Service that has no class, is installed.
var metalLB = &metav1.PartialObjectMetadata{
	TypeMeta:   metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"},
	ObjectMeta: metav1.ObjectMeta{Name: "ipaddresspools.metallb.io"},
}

// controller writes the Services' status. It runs on each control plane, since no worker may have that right.
type controller struct {
	m *machine.Machine
	config
}

func (c *controller) round(ctx context.Context, admin *kube.Client) (done bool, err error) {
	services, nodes, err := c.sync(ctx, admin)
	if err != nil || !c.on {
		return err == nil, err
	}
	if nodes == "" {
		return false, admin.Services("").AwaitChange(ctx, metav1.ListOptions{ResourceVersion: services}, idleWatch)
	}
	// The limit is for MetalLB, whose definition is not watched.
	const limit = 2 * time.Minute
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	first := make(chan error, 2)
	go func() {
		first <- admin.Services("").AwaitChange(ctx, metav1.ListOptions{ResourceVersion: services}, limit)
	}()
	go func() { first <- admin.Nodes().AwaitChange(ctx, metav1.ListOptions{ResourceVersion: nodes}, limit) }()
	return false, <-first
}

// sync returns the versions of the lists that it read. It reads the Nodes only if a Service needs them.
func (c *controller) sync(ctx context.Context, admin *kube.Client) (servicesVersion, nodesVersion string, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	all, servicesVersion, err := admin.Services("").Snapshot(ctx, metav1.ListOptions{})
	if err != nil {
		return "", "", err
	}
	var nodes []corev1.Node
	var other *metav1.PartialObjectMetadata
	if c.on && slices.ContainsFunc(all, func(s corev1.Service) bool { return isOurs(&s, false) }) {
		if other, err = admin.FindObject(ctx, metalLB); err != nil {
			return "", "", err
		}
		if nodes, nodesVersion, err = admin.Nodes().Snapshot(ctx, metav1.ListOptions{}); err != nil {
			return "", "", err
		}
	}
	var ours []*corev1.Service
	for i := range all {
		if service := &all[i]; c.on && isOurs(service, other != nil) {
			ours = append(ours, service)
		} else if wrote(service, "conditions") {
			err = errors.Join(err, writeStatus(ctx, admin, service, corev1.ServiceStatus{}))
		}
	}
	for _, a := range assign(ours, all, nodes, c.ranges) {
		err = errors.Join(err, c.publish(ctx, admin, a))
	}
	return servicesVersion, nodesVersion, err
}

func (c *controller) publish(ctx context.Context, admin *kube.Client, a assignment) error {
	const mostProblems = 3
	ready := metav1.Condition{
		Type: ReadyCondition, Status: metav1.ConditionFalse, Reason: "NoAddress", LastTransitionTime: metav1.NewTime(c.m.Clock.Now()),
		Message: strings.Join(a.problems[:min(len(a.problems), mostProblems)], ". "),
	}
	if a.works {
		ready.Status, ready.Reason = metav1.ConditionTrue, "Assigned"
	}
	old := meta.FindStatusCondition(a.service.Status.Conditions, ReadyCondition)
	if old != nil && old.Status == ready.Status {
		if ready.LastTransitionTime = old.LastTransitionTime; old.Message == ready.Message && slices.Equal(addressesOf(a.service), a.addresses) {
			return nil
		}
	}
	status := corev1.ServiceStatus{Conditions: []metav1.Condition{ready}}
	for _, ip := range a.addresses {
		status.LoadBalancer.Ingress = append(status.LoadBalancer.Ingress, corev1.LoadBalancerIngress{IP: ip.String(), IPMode: new(corev1.LoadBalancerIPModeVIP)})
	}
	if err := writeStatus(ctx, admin, a.service, status); err != nil || ready.Message == "" || ready.Message == notYet || old != nil && old.Message == ready.Message {
		return err
	}
	// `kubectl describe` shows a Service's events, and not its conditions.
	now := metav1.NewTime(c.m.Clock.Now())
	_, err := kube.Of[corev1.Event](admin, a.service.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: a.service.Name + "-"},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Service", Namespace: a.service.Namespace, Name: a.service.Name, UID: a.service.UID},
		Type:           corev1.EventTypeWarning, Reason: "AddressUnavailable", Message: ready.Message,
		Source: corev1.EventSource{Component: fieldManager}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	return err
}

// writeStatus applies our part of the status, without force, to the version that was read. After a conflict
// the watch reports the other write, and the next round decides again.
func writeStatus(ctx context.Context, admin *kube.Client, service *corev1.Service, status corev1.ServiceStatus) error {
	patch, err := json.Marshal(corev1.Service{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, Name: service.Name, ResourceVersion: service.ResourceVersion},
		Status:     status,
	})
	if err == nil {
		_, err = admin.Services(service.Namespace).Patch(ctx, service.Name, types.ApplyPatchType, patch, metav1.PatchOptions{FieldManager: fieldManager}, "status")
	}
	if err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return fmt.Errorf("writing the status of the Service %s: %w", nameOf(service), err)
}
