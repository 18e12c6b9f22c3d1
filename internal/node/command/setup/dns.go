package setup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

func observeKubeadmDNS(ctx context.Context, m *machine.Machine, w *want) (exists bool, err error) {
	if w.Plan.Cluster.DNSImage == "" || !render.MakesCluster(w.Env) {
		return false, nil
	}
	err = w.readAsAdmin(ctx, m, func(ctx context.Context, admin *kube.Client) error {
		found, err := admin.Deployments(metav1.NamespaceSystem).Find(ctx, builtin.KubeadmDNS)
		exists = found != nil
		return err
	})
	return exists, err
}

// planDNS removes the CoreDNS that earlier releases had kubeadm deploy. The built-in's pods join the same Service,
// and kubeadm's go only when those are ready, so names resolve throughout.
func planDNS(w *want, exists bool) ([]machine.Action, error) {
	if !exists {
		return nil, nil
	}
	return []machine.Action{machine.Step("replace kubeadm's CoreDNS with the built-in", w.removeKubeadmDNS)}, nil
}

var errDNSNotReady = errors.New("no pod of the DaemonSet " + builtin.DNSName + " is ready")

func (w *want) removeKubeadmDNS(ctx context.Context, m *machine.Machine) error {
	err := w.asAdmin(ctx, m, func(ctx context.Context, admin *kube.Client) error {
		set, err := admin.DaemonSets(metav1.NamespaceSystem).Get(ctx, builtin.DNSName, metav1.GetOptions{})
		if err != nil {
			return err
		} else if set.Status.NumberReady == 0 {
			return errDNSNotReady
		}
		named, role := metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: builtin.KubeadmDNS}, metav1.ObjectMeta{Name: "system:coredns"}
		objects := []kube.Object{
			&appsv1.Deployment{ObjectMeta: named}, &corev1.ServiceAccount{ObjectMeta: named},
			&rbacv1.ClusterRoleBinding{ObjectMeta: role}, &rbacv1.ClusterRole{ObjectMeta: role},
		}
		if edited, err := hasEditedCorefile(ctx, admin); err != nil {
			return err
		} else if edited {
			m.Notef("the Corefile in the ConfigMap kube-system/%s was edited, so DNS keeps using it", builtin.KubeadmDNS)
		} else {
			objects = append(objects, &corev1.ConfigMap{ObjectMeta: named})
		}
		for _, object := range objects {
			if err := admin.RemoveObject(ctx, object); err != nil {
				return fmt.Errorf("deleting the %s: %w", kube.Describe(object), err)
			}
		}
		return nil
	})
	if errors.Is(err, errDNSNotReady) {
		m.Notef("warning: %v, so kubeadm's CoreDNS stays; see `kubectl -n kube-system logs daemonset/%s`", errDNSNotReady, builtin.DNSName)
		return nil
	}
	return err
}

// stockWords are all those in the Corefile that kubeadm writes, apart from the cluster's domain.
var stockWords = strings.Fields(`{ } . .:53 :9153 /etc/resolv.conf 1000 30 5s cache denial disable errors fallthrough forward health
	in-addr.arpa insecure ip6.arpa kubernetes lameduck loadbalance loop max_concurrent pods prometheus ready reload success ttl`)

// hasEditedCorefile reports whether kubeadm's ConfigMap exists and holds something of the operator's, such as a stub domain.
func hasEditedCorefile(ctx context.Context, admin *kube.Client) (bool, error) {
	found, err := admin.ConfigMaps(metav1.NamespaceSystem).Find(ctx, builtin.KubeadmDNS)
	if found == nil {
		return false, err
	}
	words, domain := strings.Fields(found.Data["Corefile"]), ""
	if i := slices.Index(words, "kubernetes"); i >= 0 && i+1 < len(words) {
		domain = words[i+1]
	}
	return slices.ContainsFunc(words, func(word string) bool { return word != domain && !slices.Contains(stockWords, word) }), nil
}
