package setup

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

const (
	// volumeRefresh is above the time in which a kubelet brings a pod's volumes up to date.
	volumeRefresh = 3 * time.Minute
	// podsMargin is how long before the old CA ends the pods restart.
	podsMargin = 7 * 24 * time.Hour
)

func observeClockRecord(_ context.Context, m *machine.Machine, _ *want) (state.Clock, error) {
	return state.ClockFile.Read(m)
}

// planRenewedCA hands a renewed CA on. Most programs read the CA only once, so pods restart before the old one fails them.
func planRenewedCA(w *want, record state.Clock) (actions []machine.Action, err error) {
	if record.Publish {
		record.Publish = false
		actions = append(actions, machine.Step("publish the renewed CA", w.publishCA), state.ClockFile.Set(record))
	}
	old := pki.Dated{Certificate: &x509.Certificate{NotBefore: record.OldCAFrom, NotAfter: record.OldCAUntil}}
	if !record.OldCAUntil.IsZero() && (old.IsEarly(w.Now) || old.HasEnded(w.Now.Add(podsMargin))) {
		record.OldCAFrom, record.OldCAUntil = time.Time{}, time.Time{}
		actions = append(actions, machine.Step("restart the pods that may have read the old CA", w.restartCAReaders), state.ClockFile.Set(record))
	}
	return actions, nil
}

// publishCA gives workers the CA, and waits until kube-controller-manager has done so for pods.
func (w *want) publishCA(ctx context.Context, m *machine.Machine) error {
	return w.asAdmin(ctx, m, func(ctx context.Context, admin *kube.Client) error {
		if err := join.Publish(ctx, admin, "https://"+w.Plan.Cluster.APIServer, []byte(m.Text(component.CAFile))); err != nil {
			return err
		}
		published, err := admin.ConfigMaps(metav1.NamespaceSystem).Find(ctx, "kube-root-ca.crt")
		if published == nil {
			return err
		} else if _, is := pki.OutOfDateCA("", published.Data["ca.crt"], w.Now); is {
			return errors.New("kube-controller-manager has not published the renewed CA")
		}
		return nil
	})
}

func (w *want) restartCAReaders(ctx context.Context, m *machine.Machine) error {
	kubelet, _ := w.Plan.Server(component.Kubelet)
	rootDir, _ := kubelet.Flags.Lookup("root-dir")
	copies := func(uid string) []string {
		return m.Glob(path.Join(cmp.Or(rootDir, path.Dir(component.KubeletConfigFile)), "pods", uid, "volumes/kubernetes.io~projected/*/ca.crt"))
	}
	m.Notef("waiting until the kubelet has given its pods the renewed CA, to restart them")
	if err := m.Poll(ctx, volumeRefresh, func(context.Context) error {
		for _, file := range copies("*") {
			if _, is := pki.OutOfDateCA(file, m.Text(file), w.Now); is {
				return fmt.Errorf("%s is still out of date", file)
			}
		}
		return nil
	}); ctx.Err() != nil {
		return err
	} else if err != nil {
		// It may be another CA, of the pod's own.
		m.Notef("warning: %v", err)
	}
	runtime := cri.Of(w.Node).On(m)
	pods, err := machine.Ask(ctx, runtime.Pods)
	if err != nil {
		return err
	}
	return runtime.RemovePods(ctx, slices.DeleteFunc(pods, func(pod machine.Pod) bool {
		return pod.Static || !pod.Running || len(copies(pod.Labels[podUIDLabel])) == 0
	}))
}
