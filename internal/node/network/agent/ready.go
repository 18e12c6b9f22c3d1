package agent

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/network/netroute"
	"hyperpack/internal/node/network/traffic"
)

// ServeHTTP answers 200 with what is programmed, or 503 with only what is wrong. At /ready that is about
// everything, and at /ready/network and /ready/policy about one built-in. It also runs traffic probes.
func (a *Agent) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	about, ok := map[string]builtin.Name{
		"/ready": "", "/ready/network": builtin.Network, "/ready/policy": builtin.Policy,
	}[request.URL.Path]
	switch {
	case request.URL.Path == "/live":
	case request.URL.Path == traffic.Path && request.Method == http.MethodPost:
		a.serveProbe(w, request)
	case !ok:
		http.NotFound(w, request)
	default:
		if text, ready := a.readiness(about); ready {
			fmt.Fprintln(w, text)
		} else {
			http.Error(w, text, http.StatusServiceUnavailable)
		}
	}
}

func (a *Agent) readiness(about builtin.Name) (text string, ready bool) {
	if about == builtin.Policy && !a.options.Policy {
		return "this node's agent was started without --policy", false
	} else if about == builtin.Network && a.options.Mode == netroute.None {
		return "this node's agent was started with --network=none", false
	} else if err := a.cluster.syncError(); err != nil {
		return err.Error(), false
	}
	loops := []*loop{a.routes, a.rules}
	if about == builtin.Policy {
		loops = loops[1:]
	}
	var well, wrong []string
	for _, l := range loops {
		if line, problem := l.report(); problem == nil {
			well = append(well, line)
		} else if about != builtin.Network || !errors.As(problem, &policyError{}) {
			wrong = append(wrong, line)
		}
	}
	if len(wrong) > 0 {
		return strings.Join(wrong, "\n"), false
	}
	return strings.Join(well, "\n"), true
}
