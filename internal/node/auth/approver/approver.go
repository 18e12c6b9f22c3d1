// Package approver decides on nodes' requests for certificates: a joining node's first, and each kubelet's
// serving certificate. It runs on the control planes, so that no worker holds the right to approve.
package approver

import (
	"context"
	"errors"
	"slices"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// A pending request is judged again soon while it is young, since someone is then likely to be waiting for it.
const againSoon, againLater, young = 2 * time.Second, time.Minute, 5 * time.Minute

const task = "approving nodes' certificates"

// ControlPlane is what the approver needs to know about the node that it runs on.
type ControlPlane struct {
	Name      string
	ByKubeadm bool
	// Members returns the names of etcd's members, or none if this is the only one.
	Members func(context.Context, *machine.Machine) ([]string, error)
}

// approver remembers what it has logged, to log it only once.
type approver struct {
	m      *machine.Machine
	logged map[string]string
}

// Keep decides on requests until the context ends.
func (own *ControlPlane) Keep(ctx context.Context, m *machine.Machine) {
	a := approver{m: m}
	m.Repeat(ctx, task, 0, againSoon, func() error {
		return kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) error { return a.decideAndWait(ctx, admin, own) })
	})
}

// Run decides on serving certificates alone, as this client, until the context ends.
func Run(ctx context.Context, m *machine.Machine, client *kube.Client) {
	a := approver{m: m}
	m.Repeat(ctx, task, 0, againSoon, func() error { return a.decideAndWait(ctx, client, nil) })
}

// Once decides on the requests that this control plane finds now.
func (own *ControlPlane) Once(ctx context.Context, m *machine.Machine) error {
	quiet := *m
	quiet.Notef = func(string, ...any) {}
	return kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) error {
		_, _, err := (&approver{m: &quiet}).decide(ctx, admin, own)
		return err
	})
}

func (a *approver) decideAndWait(ctx context.Context, client *kube.Client, own *ControlPlane) error {
	version, pause, err := a.decide(ctx, client, own)
	if err != nil {
		return err
	}
	return client.CertificateSigningRequests().AwaitChange(ctx, metav1.ListOptions{ResourceVersion: version}, pause)
}

// decide approves or denies what it can. It returns the version of the list, and when to look again.
func (a *approver) decide(ctx context.Context, client *kube.Client, own *ControlPlane) (version string, pause time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, againLater)
	defer cancel()
	requests, version, err := client.CertificateSigningRequests().Snapshot(ctx, metav1.ListOptions{})
	requests = slices.DeleteFunc(requests, func(r certificatesv1.CertificateSigningRequest) bool {
		joins := own != nil && r.Spec.SignerName == certificatesv1.KubeAPIServerClientKubeletSignerName &&
			slices.Contains(r.Spec.Groups, join.Group(own.ByKubeadm))
		return len(r.Status.Conditions) > 0 || !joins && r.Spec.SignerName != certificatesv1.KubeletServingSignerName
	})
	if pause = againLater; err != nil || len(requests) == 0 {
		return version, pause, err
	}
	c, err := observe(ctx, a.m, client, own)
	if err != nil {
		return "", 0, err
	}
	logged := a.logged
	a.logged = map[string]string{}
	for i := range requests {
		request, judge := &requests[i], c.judgeJoin
		if request.Spec.SignerName == certificatesv1.KubeletServingSignerName {
			judge = c.judgeServing
		}
		refusal := judge(ctx, request)
		if refusal == nil || errors.As(refusal, &denial{}) {
			err = errors.Join(err, a.answer(ctx, client, request, refusal))
			continue
		}
		if a.logged[request.Name] = refusal.Error(); logged[request.Name] != refusal.Error() {
			a.m.Notef("not approving %s for %s: %v", request.Name, request.Spec.Username, refusal)
		}
		if a.m.Clock.Now().Sub(request.CreationTimestamp.Time) < young {
			pause = againSoon
		}
	}
	return version, pause, err
}

// answer approves a request, or denies it for this reason.
func (a *approver) answer(ctx context.Context, client *kube.Client, request *certificatesv1.CertificateSigningRequest, reason error) error {
	verdict := certificatesv1.CertificateSigningRequestCondition{
		Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue, Reason: "OwnNode", Message: "It names only its own node",
	}
	if reason != nil {
		verdict.Type, verdict.Reason, verdict.Message = certificatesv1.CertificateDenied, "NotOwnNode", reason.Error()
	}
	request.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{verdict}
	err := client.REST(certificatesv1.SchemeGroupVersion).Put().
		Resource("certificatesigningrequests").Name(request.Name).SubResource("approval").Body(request).Do(ctx).Error()
	if apierrors.IsConflict(err) {
		// Another control plane was quicker.
		return nil
	} else if err == nil {
		a.m.Notef("%s %s for %s: %s", verdict.Type, request.Name, request.Spec.Username, verdict.Message)
	}
	return err
}
