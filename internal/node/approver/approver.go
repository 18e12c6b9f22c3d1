package approver

import (
	"context"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

const (
	requestsPath = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
	ofKubelets   = requestsPath + "?fieldSelector=spec.signerName%3D" + certificatesv1.KubeletServingSignerName
	// A request that cannot be approved is never denied, since a Node may yet get the address, or another lose it.
	againSoon, againLater = 2 * time.Second, time.Minute
)

// Run approves requests until the context ends.
func Run(ctx context.Context, m *machine.Machine, client *kube.Client) {
	told := map[string]string{}
	for ctx.Err() == nil {
		version, refusals, err := round(ctx, m, client)
		pause := againLater
		for name, refusal := range refusals {
			if told[name] != refusal {
				pause = againSoon
				m.Notef("not approving %s: %s", name, refusal)
			}
		}
		if told = refusals; err == nil {
			err = client.AwaitChange(ctx, ofKubelets, version, pause)
		}
		if err != nil && ctx.Err() == nil {
			m.Notef("%v", err)
			_ = m.Clock.Sleep(ctx, againSoon)
		}
	}
}

// round approves what it can, and returns the version of the list and why the other requests wait.
func round(ctx context.Context, m *machine.Machine, client *kube.Client) (version string, refusals map[string]string, err error) {
	ctx, cancel := context.WithTimeout(ctx, againLater)
	defer cancel()
	requests, version, err := kube.List[certificatesv1.CertificateSigningRequest](ctx, client, ofKubelets)
	var pending []*certificatesv1.CertificateSigningRequest
	for i := range requests {
		if len(requests[i].Status.Conditions) == 0 {
			pending = append(pending, &requests[i])
		}
	}
	if err != nil || len(pending) == 0 {
		return version, nil, err
	}
	var stored corev1.ConfigMap
	if err := client.Get(ctx, builtin.SettingsPath, &stored); err != nil {
		return "", nil, err
	}
	cluster, err := builtin.ReadSettings(&stored)
	if err != nil {
		return "", nil, err
	}
	nodes, _, err := kube.List[corev1.Node](ctx, client, "/api/v1/nodes?")
	if err != nil {
		return "", nil, err
	}
	refusals = map[string]string{}
	for _, request := range pending {
		if err := judge(request, nodes, cluster); err != nil {
			refusals[request.Name] = err.Error()
			continue
		}
		request.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{
			Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue,
			Reason: "OwnAddresses", Message: "It names only its own Node",
		}}
		if err := client.Replace(ctx, requestsPath+"/"+request.Name+"/approval", request); err != nil {
			return "", refusals, err
		}
		m.Notef("approved %s for %s", request.Name, request.Spec.Username)
	}
	return version, refusals, nil
}
