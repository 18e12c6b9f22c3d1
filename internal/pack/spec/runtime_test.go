package spec_test

import (
	"strings"
	"testing"

	"hyperpack/internal/pack/spec"
)

func TestRuntime(t *testing.T) {
	for text, want := range map[string]spec.Runtime{
		"": {}, "runtime:": {}, "runtime: false": {}, "runtime: true": {Bundled: true}, "runtime: True\r\n": {Bundled: true},
		"runtime: v2.3.9": {Bundled: true, Containerd: "v2.3.9"}, "runtime: 2.3.10": {Bundled: true, Containerd: "v2.3.10"},
	} {
		if s, err := spec.Parse([]byte(text), "."); err != nil || s.Runtime != want {
			t.Errorf("%q gave %+v, %v", text, s, err)
		}
	}
	for text, want := range map[string]string{
		"runtime: v2.4.2": "not a patch release of containerd 2.3", "runtime: 2.3": "such as v2.3.", "runtime: crio": "not true or false",
		"runtime: {containerd: true}": "true, false or a version", "runtime: true\ncomponents: [kubectl]": "leaves out the kubelet",
	} {
		if _, err := spec.Parse([]byte(text), "."); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
