package volumecopy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/volumes"
	"hyperpack/internal/node/state"
)

// Source is the backup.VolumeSource of a cluster that runs.
type Source struct {
	// Pause says that all pods are paused, but for those whose annotation says otherwise.
	Pause bool
	*nodes
	// pauseByClaim holds backup.PauseAnnotation by claim, from the claim or else from a pod.
	pauseByClaim map[string]string
}

// Survey implements backup.VolumeSource.
func (s *Source) Survey(ctx context.Context, m *machine.Machine, own *state.Node) (groups [][]backup.Volume, leftOut []string) {
	s.nodes, s.pauseByClaim = newNodes(m, own, "backup"), map[string]string{}
	byNode := map[string][]backup.Volume{}
	var all []backup.Volume
	var claims []metav1.ObjectMeta
	if err := s.ask(ctx, func(ctx context.Context, admin *kube.Client) (err error) {
		if all, err = volumes.List(ctx, admin); err == nil && len(all) > 0 {
			claims, _, err = admin.PersistentVolumeClaims("").AllMetadata(ctx, metav1.ListOptions{})
		}
		return err
	}); err != nil {
		return nil, []string{"any volumes, since the API server did not list them; see `hyperkube node status`"}
	}
	for _, claim := range claims {
		s.pauseByClaim[claim.Namespace+"/"+claim.Name] = claim.Annotations[backup.PauseAnnotation]
	}
	for _, v := range all {
		// Another installation of the same provisioner keeps its volumes elsewhere.
		if backup.IsVolumeFolder(v.Path) && v.Node != "" {
			byNode[v.Node] = append(byNode[v.Node], v)
		}
	}
	names := slices.Sorted(maps.Keys(byNode))
	// The nodes' pods start, and those that are off are waited for, side by side.
	machine.SideBySide(names, func(node string) error {
		_, err := s.reach(ctx, node)
		return err
	})
	for _, node := range names {
		found, problems, err := s.surveyNode(ctx, node, byNode[node])
		if err != nil {
			problems = []string{backup.LeftOut(byNode[node], err)}
		}
		groups, leftOut = append(groups, found...), append(leftOut, problems...)
	}
	return groups, leftOut
}

func foldersOf(all []backup.Volume) (folders []folder) {
	for _, v := range all {
		folders = append(folders, folder{Path: v.Path})
	}
	return folders
}

func (s *Source) surveyNode(ctx context.Context, node string, all []backup.Volume) (groups [][]backup.Volume, leftOut []string, err error) {
	answers, err := s.call(ctx, node, opMeasure, nil, foldersOf(all)...)
	if err != nil {
		return nil, nil, err
	}
	pods, err := s.podsOn(ctx, node)
	if err != nil {
		return nil, nil, err
	}
	for _, pod := range pods {
		for _, claim := range volumes.ClaimsOf(&pod) {
			if s.pauseByClaim[claim] == "" {
				s.pauseByClaim[claim] = pod.Annotations[backup.PauseAnnotation]
			}
		}
	}
	for i, v := range all {
		switch v.Size, v.MayChange = answers[i].Size, s.pauseByClaim[v.Claim] == "false"; {
		case answers[i].Missing:
			leftOut = append(leftOut, backup.LeftOut(all[i:i+1], fmt.Errorf("its folder is missing on %s; see `hyperkube node check` there", node)))
		case answers[i].Problem != "":
			leftOut = append(leftOut, backup.LeftOut(all[i:i+1], errors.New(answers[i].Problem)))
		default:
			groups = append(groups, []backup.Volume{v})
		}
	}
	// A pod's volumes are copied within one pause, since a database may have its log in a second one.
	for _, pod := range pods {
		var joined []backup.Volume
		groups = slices.DeleteFunc(groups, func(group []backup.Volume) bool {
			if !uses(&pod, group...) {
				return false
			}
			joined = append(joined, group...)
			return true
		})
		if len(joined) > 0 {
			groups = append(groups, joined)
		}
	}
	return groups, leftOut, nil
}

// uses reports whether a pod that has not ended has one of the volumes.
func uses(pod *corev1.Pod, among ...backup.Volume) bool {
	claims := volumes.ClaimsOf(pod)
	return pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed &&
		slices.ContainsFunc(among, func(v backup.Volume) bool { return slices.Contains(claims, v.Claim) })
}

// Send implements backup.VolumeSource.
func (s *Source) Send(ctx context.Context, group []backup.Volume, to io.Writer, received io.Reader) error {
	q, node := request{Op: opSend, Folders: foldersOf(group)}, group[0].Node
	toPause := slices.DeleteFunc(slices.Clone(group), func(v backup.Volume) bool { return v.MayChange || !s.Pause && s.pauseByClaim[v.Claim] != "true" })
	if len(toPause) > 0 {
		// Earlier groups may have taken long, so the pods are listed now.
		pods, err := s.podsOn(ctx, node)
		if err != nil {
			return err
		}
		for _, pod := range pods {
			if uses(&pod, toPause...) {
				q.Pause = append(q.Pause, string(pod.UID))
				s.m.Notef("pausing the pod %s/%s", pod.Namespace, pod.Name)
			}
		}
	}
	for _, v := range group {
		s.m.Notef("copying the volume of %s from %s, %d MiB", v.Claim, node, v.Size>>20)
	}
	// kubectl ends its input under the deadline of its last write, which lasts a minute. A last byte renews that.
	return s.stream(ctx, node, q, io.MultiReader(received, strings.NewReader("\n")), to)
}

// Close implements backup.VolumeSource.
func (s *Source) Close(ctx context.Context) { s.leave(ctx) }
