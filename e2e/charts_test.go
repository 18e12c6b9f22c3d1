//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/model/minor"
	"hyperpack/internal/testkit/charttest"
	"hyperpack/internal/testkit/registrytest"
)

const helmModule = "helm.sh/helm/v4"

func TestTheDefaultReleaseHasNoHelm(t *testing.T) {
	t.Parallel()
	for _, module := range readRelease(t, dist(t)).Platforms[0].Modules {
		if module.Path == helmModule {
			t.Errorf("it links %v", module)
		}
	}
}

func TestLongHelmOfEachMinor(t *testing.T) {
	chart := t.TempDir()
	charttest.Running("shop", "1.0.0", "example.test/{{ .Release.Name }}:1").Write(t, chart)
	for _, m := range minor.Supported() {
		dir := t.TempDir()
		must(t, os.WriteFile(dir+"/hyperpack.yaml", []byte("components: [kubectl, helm]\nkubernetes: "+m.Tested), 0o644))
		run(t, "env", goFor(m.Tested), hyperpack(t), "build", "-f", dir+"/hyperpack.yaml", "-o", dir+"/dist", "--only=bin")
		binary, version := hyperkubeIn(dir+"/dist"), linkedVersion(readRelease(t, dir+"/dist"), helmModule)
		wantText(t, "Helm's version", run(t, binary, "helm", "version"), `Version:"`+version+`"`, `KubeClientVersion:"`+m.String()+`"`)
		wantText(t, "the chart", run(t, binary, "helm", "template", "web", chart), "image: example.test/web:1")
	}
}

// pushWorkload stores the workload in an index, as a registry usually has an image, and returns the index's digest.
func pushWorkload(t *testing.T, reference string) string {
	img, err := tarball.ImageFromPath(testnode.WorkloadArchive(t), nil)
	must(t, err)
	config, err := img.ConfigFile()
	must(t, err)
	index := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: img, Descriptor: v1.Descriptor{Platform: config.Platform()}})
	tag, err := name.NewTag(reference)
	must(t, err)
	must(t, remote.WriteIndex(tag, index))
	digest, err := index.Digest()
	must(t, err)
	return digest.String()
}

// The node cannot reach the registry, which listens on the host's loopback.
func TestLongChartImagesRunAfterTheReleasedInstaller(t *testing.T) {
	dir, host := t.TempDir(), registrytest.New(t).Host
	digest := pushWorkload(t, host+"/web:1")
	pushWorkload(t, host+"/rolling:latest")
	shop := charttest.Running("shop", "1.0.0", host+"/web:1@"+digest+"\n    imagePullPolicy: Always", host+"/rolling")
	shop.Files["templates/pod1.yaml"] += "  imagePullSecrets: [{name: login}]\n"
	shop.Files["templates/login.yaml"] = `{apiVersion: v1, kind: Secret, metadata: {name: login}, type: kubernetes.io/dockerconfigjson,
  stringData: {.dockerconfigjson: '{"auths": {"` + host + `": {"username": "me", "password": "{{ .Values.password }}"}}}'}}`
	shop.Push(host + "/charts")
	must(t, os.WriteFile(dir+"/shop.yaml", []byte("password: hunter2"), 0o644))
	must(t, os.WriteFile(dir+"/hyperpack.yaml",
		[]byte("revision: 2\ncharts: [{name: shop, chart: 'oci://"+host+"/charts/shop', values: [shop.yaml]}]"), 0o644))
	run(t, hyperpack(t), "build", "-f", dir+"/hyperpack.yaml", "-o", dir+"/dist", "--only=bundle")

	n := nodeWithBundle(t, filepath.Join(released(t), "dist"))
	configureNode(n, controlPlane)
	n.Copy(bundleIn(dir+"/dist"), "/root/next.tar.zst")
	t.Log(n.Shell("hyperkube node install /root/next.tar.zst 2>&1"))
	for _, pod := range []string{"shop0", "shop1"} {
		n.Await(testnode.WorkloadGreeting, "hyperkube", "kubectl", "--namespace=shop", "logs", pod)
	}
	n.Await("deployed", "hyperkube", "helm", "list", "--namespace=shop")
	if modes := n.Shell("stat --format=%a /usr/lib/hyperkube/chart-*"); strings.Join(strings.Fields(modes), " ") != "600 600" {
		t.Errorf("the chart's files have the modes %q", modes)
	}
}
