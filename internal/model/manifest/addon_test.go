package manifest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestListsAreReadAsKubectlReadsThem(t *testing.T) {
	const role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: a}}"
	for text, want := range map[string]string{
		"{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleList, items: [" + role + "]}":     "rbac.authorization.k8s.io/v1 Role a",
		"{apiVersion: v1, kind: ServiceList, metadata: {}, items: [{metadata: {name: b}}]}":     "v1 Service b",
		"{apiVersion: v1, kind: SecretList, items: null}\n---\n" + role:                         "rbac.authorization.k8s.io/v1 Role a",
		"{apiVersion: example.test/v1, kind: AllowList, metadata: {name: c}, spec: {who: all}}": "example.test/v1 AllowList c",
	} {
		objects, err := Objects(text)
		if err != nil || len(objects) != 1 {
			t.Fatalf("%s: %v, %v", text, objects, err)
		}
		// A node applies each item by itself, so it must hold its type.
		again, err := Decode(objects[0].JSON)
		if err != nil || fmt.Sprint(again[0].APIVersion, " ", again[0].Kind, " ", again[0].Name) != want {
			t.Errorf("%s became %s: %v", text, objects[0].JSON, err)
		}
	}
	if _, err := Objects("{apiVersion: v1, kind: List, items: [{metadata: {name: a}}]}"); err == nil {
		t.Error("a plain List implies no kind")
	}
}

func TestDecodeTakesFilesAsPeopleSaveThem(t *testing.T) {
	const yaml, json = "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}\n", `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"a"}}`
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(yaml)
	for text, want := range map[string]int{
		"": 0, "# off for now\n#kind: Pod\n": 0, "\ufeff---\r\n# a\r\n---\r\n": 0, wide: 1, json + "\n" + json: 2,
		"\ufeff" + strings.ReplaceAll(yaml+"---\n"+yaml, "\n", "\r\n"): 2, yaml + "kind: Namespace\n": 1,
	} {
		if objects, err := Decode([]byte(text)); err != nil || len(objects) != want {
			t.Errorf("%q: %d objects, %v", text, len(objects), err)
		}
	}
	if _, err := Decode([]byte("stringData: {password: tangerine}")); err == nil || strings.Contains(err.Error(), "tangerine") {
		t.Errorf("got %v", err)
	}
}

func TestImagesAreFoundInAnyPodSpec(t *testing.T) {
	objects, err := Objects(`{apiVersion: batch/v1, kind: CronJob, metadata: {name: a}, spec: {jobTemplate: {spec: {template: {spec: {
  initContainers: [{image: first}], containers: [{image: second, imagePullPolicy: Never}],
  volumes: [{name: a, emptyDir: {}}, {name: b, image: {reference: third}}]}}}}}}`)
	if want := []ImageUse{{"first", ""}, {"second", "Never"}, {"third", ""}}; err != nil || !slices.Equal(objects[0].Images(), want) {
		t.Errorf("got %v, %v", objects[0].Images(), err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add("{apiVersion: v1, kind: SecretList, items: [{metadata: {name: a}, stringData: {a: 1}}]}\n---\n" + logger)
	f.Fuzz(func(t *testing.T, text string) {
		objects, _ := Decode([]byte(text))
		for _, object := range objects {
			object.Images()
			object.SecretValues()
			if object.APIVersion == "" || object.Kind == "" || object.Name == "" {
				t.Errorf("%s was taken for an object", object.JSON)
			}
		}
	})
}
