package charts

import (
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"testing"

	"k8s.io/client-go/kubernetes/scheme"

	"hyperpack/internal/node/machine"
)

// checkNeeding runs Check on charts that fail to render without an API.
func (p *plane) checkNeeding(api string, newCluster bool) error {
	p.Installed["hyperkube"] = func(c machine.Command) (string, error) {
		if c.Args[2] == "template" && !slices.Contains(c.Args, "--api-versions="+api) {
			return "", errors.New("it needs " + api)
		}
		return p.helm(c)
	}
	request := p.request(Operator, "app=word: given")
	return Check(p.T.Context(), p.Machine, request.Slot, request.Values, newCluster)
}

func TestAChartSeesTheAPIsThatAnInstallWould(t *testing.T) {
	p := newPlane(t)
	p.install("1", "app=crd")
	const monitor = "monitoring.coreos.com/v1/ServiceMonitor"
	if p.checkNeeding(monitor, false) == nil {
		t.Error("it sees an API that nothing serves")
	}
	p.api.Serve("/apis", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList")
		fmt.Fprint(w, `{"items": [{"metadata": {"name": "monitoring.coreos.com"},
			"versions": [{"version": "v1", "resources": [{"responseKind": {"kind": "ServiceMonitor"}}, {}]}]}]}`)
	})
	for api, newCluster := range map[string]bool{
		monitor: false, "monitoring.coreos.com/v1": false, "policy/v1/PodDisruptionBudget": true, "example.com/v1/A": true,
	} {
		if err := p.checkNeeding(api, newCluster); err != nil {
			t.Error(err)
		}
	}
	p.install("1", "app=unused-crd")
	if p.checkNeeding("example.com/v1/A", true) == nil {
		t.Error("it sees the CRD of a dependency that is turned off")
	}
}

// The build takes the stable kinds from client-go.
func TestAChartSeesTheKindsThatTheBuildShowedIt(t *testing.T) {
	p := newPlane(t)
	p.install("1", "app=one")
	stable := regexp.MustCompile(`^v\d+$`)
	for kind, goType := range scheme.Scheme.AllKnownTypes() {
		if _, isObject := reflect.New(goType).Interface().(interface{ GetName() string }); isObject && stable.MatchString(kind.Version) {
			if err := p.checkNeeding(kind.GroupVersion().String()+"/"+kind.Kind, true); err != nil {
				t.Error(err)
			}
		}
	}
}
