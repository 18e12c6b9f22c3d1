package charts

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/product/site/edits"
	"hyperpack/internal/node/product/values"
)

// NodeAnnotation shows on a Node which charts and which of their images it has. A kubelet may set it.
const NodeAnnotation = "hyperkube/charts"

// AnnotationFor returns the NodeAnnotation of a node with this release: the version's ID, a slash, and a digest of the images.
// It is empty for a release without charts.
func AnnotationFor(r *releaseinfo.Release) string {
	if len(r.Charts) == 0 {
		return ""
	}
	return versionOf(r, nil).ID + "/" + imagesDigest(r, r.Charts...)
}

// versionOf returns the version that a release makes with the site's values. A release without charts has the empty ID.
func versionOf(r *releaseinfo.Release, site values.Set) version {
	v := version{Name: "release " + r.Tag}
	identity := ""
	if r.Product != nil {
		v.Name, identity = r.Product.String(), r.Product.String()
	}
	if len(r.Charts) == 0 {
		v.Name = "no charts"
	}
	for _, chart := range r.Charts {
		digest := edits.Digest([]byte(chart.SHA256 + chart.ValuesSHA256 + imagesDigest(r, chart)))
		v.Releases = append(v.Releases, release{Name: chart.Name, Namespace: chart.Namespace, Chart: digest, Values: site[chart.Name].Digest})
		identity += fmt.Sprintf(" %s/%s=%s", chart.Namespace, chart.Name, digest)
		v.ID = edits.Digest([]byte(identity))
	}
	return v
}

// carriedImages returns the IDs of each image of a release, by its full names. It covers every platform,
// so that control planes of two architectures agree.
func carriedImages(r *releaseinfo.Release) map[string]string {
	ids := map[string]string{}
	for _, platform := range r.Platforms {
		for _, image := range slices.Concat(platform.Images, platform.ExtraImages) {
			for _, name := range slices.Concat(image.Tags, image.ByDigest) {
				ids[fullName(name)] += image.ID
			}
		}
	}
	return ids
}

// imagesDigest is empty for charts that have no images.
func imagesDigest(r *releaseinfo.Release, charts ...releaseinfo.Chart) string {
	var all []string
	ids := carriedImages(r)
	for _, chart := range charts {
		for _, name := range chart.Images {
			all = append(all, name+"="+ids[name])
		}
	}
	if slices.Sort(all); len(all) == 0 {
		return ""
	}
	return edits.Digest([]byte(strings.Join(slices.Compact(all), " ")))
}

// nodesWithout names the other nodes that keep the cluster from going to a release's charts. Every control plane
// must have those very charts, so that no two of them want different ones. A worker needs only their images.
func (c *cluster) nodesWithout(ctx context.Context, r *releaseinfo.Release) (names []string, err error) {
	nodes, err := c.api.Nodes().All(ctx, metav1.ListOptions{})
	for _, node := range nodes {
		if node.Name != c.node.Name && lacks(&node, AnnotationFor(r)) {
			names = append(names, node.Name)
		}
	}
	return names, err
}

func lacks(node *corev1.Node, want string) bool {
	have := node.Annotations[NodeAnnotation]
	if _, controlPlane := node.Labels[kube.ControlPlaneLabel]; controlPlane {
		return have != want
	}
	_, images, _ := strings.Cut(want, "/")
	return images != "" && !strings.HasSuffix(have, "/"+images) && kube.NotReady(node) == nil
}
