// Package kubeadm runs kubeadm.
package kubeadm

import (
	"k8s.io/kubernetes/cmd/kubeadm/app"
	"k8s.io/kubernetes/cmd/kubeadm/app/util/errors"
)

// Main runs kubeadm, and exits with its own status on failure.
func Main() { errors.HandleError(app.Run()) }
