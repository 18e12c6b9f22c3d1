package compile

import (
	"runtime"
	"testing"

	"hyperpack/internal/model/component"
)

func TestEachBundledRowHasAnUpstream(t *testing.T) {
	for _, c := range component.Known() {
		if _, known := upstreams[c.Name]; known != c.Bundled {
			t.Errorf("%s: bundled is %t, and having an upstream %t", c.Name, c.Bundled, known)
		}
	}
}

func TestABundledComponentIsLinkedAtThePinsAndIsNoChange(t *testing.T) {
	t.Parallel()
	c := smallCompiler(t)
	etcdutl, err := component.Find(component.Etcdutl)
	must(t, err)
	request := Request{
		Version: "v1.36.9", Components: append(clients(t), etcdutl), Arch: runtime.GOARCH, Changes: Changes{Bundled: []string{etcdutl.Name}},
	}
	request.Lock, err = c.resolve(t.Context(), "v1.36.9", request)
	must(t, err)
	if earlier := smallRequest(t, c).Lock; earlier.Answers(request.Changes) || !earlier.Answers(Changes{}) || !request.Lock.Answers(request.Changes) {
		t.Errorf("only the lock with %v should answer the request", request.Lock.Bundled)
	}
	c.Offline = true
	programs, err := c.Build(t.Context(), "tool", request)
	must(t, err)
	if got, want := says(t, install(t, programs), "etcdutl"), "| etcdutl on net1.0 text1.0"; got != want || len(programs.Programs) > 0 {
		t.Errorf("it printed %q, want %q; its programs are %v", got, want, programs.Programs)
	}
}
