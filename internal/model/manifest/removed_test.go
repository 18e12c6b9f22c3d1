package manifest

import (
	"reflect"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"hyperpack/internal/model/minor"
)

func TestRemovalsAgreeWithKubernetesOwnTypes(t *testing.T) {
	notStored, refused := regexp.MustCompile(`(List|Review|Rollback|Scale|Eviction|Options|Status|WatchEvent)$`), 0
	for kind, goType := range scheme.Scheme.AllKnownTypes() {
		if notStored.MatchString(kind.Kind) {
			continue
		}
		removedIn := 1000
		if lifecycle, ok := reflect.New(goType).Interface().(interface{ APILifecycleRemoved() (int, int) }); ok {
			_, removedIn = lifecycle.APILifecycleRemoved()
		}
		for _, m := range minor.Supported() {
			err := checkServed(Object{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind}, m.Number)
			if (err != nil) != (removedIn <= m.Number) {
				t.Errorf("%s goes in 1.%d, and 1.%d gives %v", kind, removedIn, m.Number, err)
			} else if err != nil {
				refused++
				_, successor, _ := strings.Cut(strings.TrimSuffix(err.Error(), ", whose fields may differ"), "write it for ")
				if !scheme.Scheme.Recognizes(schema.FromAPIVersionAndKind(successor, kind.Kind)) {
					t.Errorf("%s is sent to %s, which lacks it", kind, successor)
				}
			}
		}
	}
	if refused == 0 {
		t.Error("no type says when it is removed")
	}
}
