package compile

import (
	"os/exec"
	"slices"
	"testing"
)

func TestAColdCompileKeepsTheUsersCollector(t *testing.T) {
	for _, each := range []struct {
		cores      int
		user, want []string
	}{
		{2, nil, []string{"GOGC=400", "GOMAXPROCS=1", "GOMEMLIMIT=1536MiB"}},
		{2, []string{"GOGC=50", "GOMAXPROCS=2"}, []string{"GOGC=50", "GOMAXPROCS=1", "GOMEMLIMIT=1536MiB"}},
		{16, []string{"GOMEMLIMIT=500MiB"}, []string{"GOGC=400", "GOMEMLIMIT=500MiB"}},
	} {
		command := exec.Cmd{Env: goCommand{env: each.user}.forColdCompile(each.cores).env}
		if got := slices.Sorted(slices.Values(command.Environ())); !slices.Equal(got, each.want) {
			t.Errorf("%+v: got %v", each, got)
		}
	}
}
