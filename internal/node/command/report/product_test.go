package report

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/node/product/charts"
	"hyperpack/internal/testkit/fakeapi"
)

func inShop(name string, owner types.UID) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: "shop", Name: name, UID: types.UID(name), OwnerReferences: []metav1.OwnerReference{{UID: owner}},
		Annotations: map[string]string{"checksum": "hush1"}, Labels: map[string]string{"site": "hush2", "app.kubernetes.io/name": "shop"},
	}
}

func shop(t *testing.T) (*fakeapi.Server, *product, charts.Release) {
	spec := corev1.PodSpec{
		Containers: []corev1.Container{{
			Name: "web", Image: "shop.test/web:2", Args: []string{"--dsn=hush3"}, Env: []corev1.EnvVar{{Name: "DSN", Value: "hush4"}},
		}},
		Volumes: []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}},
	}
	crashed := corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
		Name: "web", RestartCount: 3, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 7, Message: "bad site-value"}},
	}}}
	event := func(about, message string) *corev1.Event {
		return &corev1.Event{ObjectMeta: inShop(about, ""), InvolvedObject: corev1.ObjectReference{Kind: "Pod", Name: about}, Message: message}
	}
	api := fakeapi.For(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}},
		&appsv1.Deployment{ObjectMeta: inShop("web", ""), Spec: appsv1.DeploymentSpec{Template: corev1.PodTemplateSpec{Spec: spec}}},
		&appsv1.ReplicaSet{ObjectMeta: inShop("web-1", "web")}, &corev1.Pod{ObjectMeta: inShop("web-1-a", "web-1"), Spec: spec, Status: crashed},
		&corev1.PersistentVolumeClaim{ObjectMeta: inShop("data", "")}, &corev1.Pod{ObjectMeta: inShop("hush5", "another")},
		&corev1.ConfigMap{ObjectMeta: inShop("settings", ""), Data: map[string]string{"name": "hush6"}},
		&corev1.Secret{ObjectMeta: inShop("hush7", ""), Data: map[string][]byte{"made-up": []byte("hush8-one\nhush8-two")}},
		event("web-0-gone", "cannot use site-value"), event("website", "hush9"))
	api.Serve("/api/v1/namespaces/shop/pods/web-1-a/log", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "previous is %s\nlogin with hush8-two and site-value\n", r.FormValue("previous"))
	})
	p := &product{admin: api.Client(), hide: strings.NewReplacer("site-value", "[value]").Replace, texts: map[string]string{}}
	ref := func(version, kind, name string) charts.Ref {
		return charts.Ref{APIVersion: version, Kind: kind, Namespace: "shop", Name: name}
	}
	return api, p, charts.Release{Name: "shop", Namespace: "shop", Objects: []charts.Ref{
		ref("apps/v1", "Deployment", "web"), ref("v1", "ConfigMap", "settings"), ref("v1", "Secret", "hush7"),
	}}
}

func TestTheProductIsReportedWithNoSecretAndNoValue(t *testing.T) {
	_, p, release := shop(t)
	if err := p.add(t.Context(), release); err != nil {
		t.Fatal(err)
	}
	all := p.clean(strings.Join(slices.Collect(maps.Values(p.texts)), "\n"))
	for line := range strings.Lines(all) {
		if strings.Contains(line, "hush") || strings.Contains(line, "site-value") {
			t.Errorf("the report has %q", line)
		}
	}
	for _, useful := range []string{
		"image: shop.test/web:2", "name: DSN", "exitCode: 7", "kind: ReplicaSet", "kind: PersistentVolumeClaim", "kind: ConfigMap",
		"Pod/web-0-gone", "previous is true\nlogin with", "previous is false",
	} {
		if !strings.Contains(all, useful) {
			t.Errorf("the report lacks %q:\n%s", useful, all)
		}
	}
}

func TestNoLogIsTakenIfTheSecretsCannotBeRead(t *testing.T) {
	api, p, release := shop(t)
	api.Intercept = func(r fakeapi.Request) error {
		if r.Resource == "secrets" {
			return fakeapi.StatusError(http.StatusForbidden)
		}
		return nil
	}
	if err := p.add(t.Context(), release); err == nil || len(p.texts) > 0 {
		t.Errorf("%v, with %d files", err, len(p.texts))
	}
}

func TestACustomResourceKeepsOnlyItsConditions(t *testing.T) {
	var object unstructured.Unstructured
	err := yaml.Unmarshal([]byte(`{apiVersion: db.test/v1, kind: DB, metadata: {name: a}, spec: {name: hush1},
  status: {dsn: hush2, pin: 4711, conditions: [{type: Ready, reason: NoDisk}]}}`), &object)
	text, _ := yaml.Marshal(outline(object, func(text string) string { return text }))
	if got := string(text); err != nil || strings.Contains(got, "hush") || strings.Contains(got, "4711") || !strings.Contains(got, "reason: NoDisk") {
		t.Errorf("%v:\n%s", err, got)
	}
}
