package condition

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

const claimLimit = time.Minute

// tryClaim makes a volume on this node, and removes it again.
func tryClaim(ctx context.Context, s *Subject) Finding {
	err := kube.As(s.Machine, pki.AdminKubeconfig(s.Machine), func(admin *kube.Client) (err error) {
		classes, err := kube.Of[storagev1.StorageClass](admin, "").All(ctx, metav1.ListOptions{})
		// Any other class would keep the volume.
		i := slices.IndexFunc(classes, func(c storagev1.StorageClass) bool {
			return c.Provisioner == builtin.Provisioner && (c.ReclaimPolicy == nil || *c.ReclaimPolicy == corev1.PersistentVolumeReclaimDelete)
		})
		if i < 0 {
			return cmp.Or(err, errNoClass)
		}
		claim := &corev1.PersistentVolumeClaim{
			// The scheduler sets this annotation for a pod. With it, no pod is needed.
			ObjectMeta: metav1.ObjectMeta{
				Name: trialName + "-" + s.Node.Name, Annotations: map[string]string{"volume.kubernetes.io/selected-node": s.Node.Name},
			},
			Spec: corev1.PersistentVolumeClaimSpec{
				StorageClassName: &classes[i].Name, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources: corev1.VolumeResourceRequirements{Requests: trialSize()},
			},
		}
		// A run that was killed may have left one.
		if err := removeClaim(ctx, s.Machine, admin, claim.Name); err != nil {
			return err
		}
		defer func() { err = cmp.Or(err, removeClaim(context.WithoutCancel(ctx), s.Machine, admin, claim.Name)) }()
		claims := admin.PersistentVolumeClaims(builtin.StorageName)
		if _, err := claims.Create(ctx, claim, metav1.CreateOptions{}); err != nil {
			return err
		}
		return s.Poll(ctx, claimLimit, func(ctx context.Context) error {
			if claim, err := claims.Get(ctx, claim.Name, metav1.GetOptions{}); err != nil || claim.Status.Phase == corev1.ClaimBound {
				return err
			} else if _, reason := failedClaim(ctx, admin, builtin.StorageName); reason != "" {
				return machine.Permanent(errors.New(reason))
			}
			return errors.New("it got no volume in " + claimLimit.String())
		})
	})
	if errors.Is(err, errNoClass) {
		return warning(err.Error(), "to try a claim, add a StorageClass for "+builtin.Provisioner+" whose reclaimPolicy is Delete")
	} else if err != nil {
		return failure("a trial claim failed: "+err.Error(),
			"see `kubectl -n "+builtin.StorageName+" logs deployment/"+builtin.StorageName+"`, and that "+builtin.VolumeDir+" can be written to")
	}
	return passed("a trial claim got its volume, which is removed again")
}

var errNoClass = errors.New("no StorageClass of the built-in storage deletes its volumes, so no claim was tried")

// removeClaim returns once the claim and its volume are gone.
func removeClaim(ctx context.Context, m *machine.Machine, admin *kube.Client, name string) error {
	claims := admin.PersistentVolumeClaims(builtin.StorageName)
	var volume string
	return m.Poll(ctx, claimLimit, func(ctx context.Context) error {
		claim, err := claims.Find(ctx, name)
		if claim != nil {
			volume = "pvc-" + string(claim.UID)
			return cmp.Or(claims.Remove(ctx, name), errors.New("the claim "+name+" is not removed yet"))
		} else if err != nil || volume == "" {
			return err
		}
		if left, err := kube.Of[corev1.PersistentVolume](admin, "").Find(ctx, volume); left == nil {
			return err
		}
		return errors.New("its volume " + volume + " is not removed yet")
	})
}
