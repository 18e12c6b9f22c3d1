package compile

import (
	"bytes"
	_ "embed"
	"fmt"
	"strings"
	"testing"

	"hyperpack/internal/testkit/formattest"
)

func TestTry(t *testing.T) {
	t.Parallel()
	c := smallCompiler(t)
	const net, text = "example.test/net", "example.test/text"
	for _, test := range []struct{ net, text, want string }{
		{"v1.1.0", "v1.1.0", "<nil>"},
		{"v1.1.0", "v1.0.0", "need map[example.test/text:v1.1.0]"},
		{"v1.2.0", "", "it does not compile: k8s.io/kubernetes/pkg/greet/greet.go:"},
		{"v1.3.0", "", "it needs a newer Go, 1.99.0"},
		{"v1.4.0", "", "example.test/net@v1.4.0"},
	} {
		trial := Trial{Kubernetes: "v1.36.9", Changes: Changes{}.with(net, Override{Version: test.net}), Open: []string{net, text}}
		if test.text != "" {
			trial.Changes.Modules[text] = Override{Version: test.text}
		}
		if err := c.try(t.Context(), trial, clients(t)); !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%v: got %v", test, err)
		}
	}
}

//go:embed testdata/format1-imports.json
var format1Imports []byte

func TestFormat1OfImportsIsReadWhole(t *testing.T) {
	imports, err := ReadImports(bytes.NewReader(format1Imports))
	must(t, err)
	formattest.ReadWhole(t, format1Imports, imports)
}
