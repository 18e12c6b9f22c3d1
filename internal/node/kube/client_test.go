package kube_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/testkit/fakeapi"
)

func TestOnlyAnUnverifiedServersAnswerIsLimited(t *testing.T) {
	api := fakeapi.For(t)
	api.Serve("/large", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 5<<20)) })
	for insecure, want := range map[bool]string{true: "larger than 4 MiB", false: "<nil>"} {
		client, err := kube.New(&machine.Machine{Connect: api.Connect}, &rest.Config{Host: "api.test", TLSClientConfig: rest.TLSClientConfig{Insecure: insecure}})
		if err == nil {
			_, err = client.Raw(t.Context(), "/large")
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("insecure=%t: %v", insecure, err)
		}
	}
}
