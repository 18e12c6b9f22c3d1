package volumes

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/kube"
)

// A volume's source cannot be edited, so its object is deleted and made again. Meanwhile a ConfigMap holds it, in
// Kubernetes' own format, and any control plane finishes from that.
const (
	journalLabel = "hyperkube/volume-migration"
	journalKey   = "volume.json"
)

// startsEmpty reports whether the kubelet would give this volume a new folder in place of a missing one.
func startsEmpty(pv *corev1.PersistentVolume) bool {
	source := pv.Spec.HostPath
	return isBuiltin(pv) && source != nil && source.Type != nil && *source.Type == corev1.HostPathDirectoryOrCreate
}

func makeLocal(pv *corev1.PersistentVolume) {
	pv.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: pv.Spec.HostPath.Path}}
}

// Migration turns the provisioner's hostPath volumes into local ones. Their folders and their claims stay as they are.
type Migration struct {
	// Classes do not ask for local volumes yet.
	Classes []string
	Volumes []corev1.PersistentVolume
}

// IsDone reports whether nothing is left to migrate.
func (g Migration) IsDone() bool { return len(g.Classes)+len(g.Volumes) == 0 }

// PlanMigration changes nothing.
func PlanMigration(ctx context.Context, admin *kube.Client) (g Migration, err error) {
	classes, err := kube.Of[storagev1.StorageClass](admin, "").All(ctx, metav1.ListOptions{})
	if err != nil {
		return g, err
	}
	for _, class := range classes {
		if class.Provisioner == builtin.Provisioner && class.Annotations[builtin.VolumeTypeAnnotation] == "" {
			g.Classes = append(g.Classes, class.Name)
		}
	}
	if g.Volumes, err = kube.Of[corev1.PersistentVolume](admin, "").All(ctx, metav1.ListOptions{}); err != nil {
		return g, err
	}
	g.Volumes = slices.DeleteFunc(g.Volumes, func(pv corev1.PersistentVolume) bool {
		leaving := pv.Status.Phase == corev1.VolumeReleased && pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
		return !startsEmpty(&pv) || pv.DeletionTimestamp != nil || leaving
	})
	journals, err := admin.ConfigMaps(builtin.StorageName).All(ctx, metav1.ListOptions{LabelSelector: journalLabel})
	for _, journal := range journals {
		var pv corev1.PersistentVolume
		if err := json.Unmarshal([]byte(journal.Data[journalKey]), &pv); err != nil || !startsEmpty(&pv) {
			return g, fmt.Errorf("the ConfigMap %s/%s holds no volume to migrate; delete it", builtin.StorageName, journal.Name)
		}
		if !slices.ContainsFunc(g.Volumes, func(other corev1.PersistentVolume) bool { return other.Name == pv.Name }) {
			g.Volumes = append(g.Volumes, pv)
		}
	}
	return g, err
}

// Migrate does all that is left. It can be killed at any point, and run on several control planes at once.
func Migrate(ctx context.Context, admin *kube.Client) error {
	g, err := PlanMigration(ctx, admin)
	if err != nil {
		return err
	}
	for _, class := range g.Classes {
		patch := fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, builtin.VolumeTypeAnnotation, builtin.LocalVolumes)
		if err := kube.Of[storagev1.StorageClass](admin, "").Merge(ctx, class, patch); err != nil {
			return fmt.Errorf("the StorageClass %s: %w", class, err)
		}
	}
	for _, pv := range g.Volumes {
		if err := migrate(ctx, admin, pv); err != nil {
			return fmt.Errorf("the volume %s: %w", pv.Name, err)
		}
	}
	return nil
}

func migrate(ctx context.Context, admin *kube.Client, old corev1.PersistentVolume) error {
	old.ManagedFields = nil
	text, err := json.Marshal(old)
	if err != nil {
		return err
	}
	journal := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: builtin.StorageName, Name: old.Name, Labels: map[string]string{journalLabel: "true"}},
		Data:       map[string]string{journalKey: string(text)},
	}
	if err := admin.ApplyObject(ctx, journal); err != nil {
		return err
	}
	if err := replace(ctx, admin, old); err != nil {
		return err
	}
	return admin.RemoveObject(ctx, journal)
}

// replace never lets the volume be Released, on which the provisioner would delete its folder.
func replace(ctx context.Context, admin *kube.Client, old corev1.PersistentVolume) error {
	volumes := kube.Of[corev1.PersistentVolume](admin, "")
	switch now, err := volumes.Find(ctx, old.Name); {
	case err != nil || now != nil && now.UID != old.UID:
		return err
	case now != nil:
		if err := admin.RemoveObject(ctx, now); err != nil {
			return err
		}
		err := volumes.Merge(ctx, old.Name, fmt.Sprintf(`{"metadata":{"uid":%q,"finalizers":null}}`, old.UID))
		if kube.IgnoreNotFound(err) != nil {
			return err
		}
	}
	pv := corev1.PersistentVolume{Spec: old.Spec, ObjectMeta: metav1.ObjectMeta{
		Name: old.Name, Labels: old.Labels, Annotations: old.Annotations, Finalizers: old.Finalizers, OwnerReferences: old.OwnerReferences,
	}}
	makeLocal(&pv)
	_, err := volumes.Create(ctx, &pv, metav1.CreateOptions{})
	return err
}
