package treetest

import (
	"strings"

	"hyperpack/internal/model/releaseinfo"
)

// Changes returns one change of each kind, for tests of what reports them.
func Changes() releaseinfo.Changes {
	hash := func(letter string) string { return "h1:" + strings.Repeat(letter, 42) + "A=" }
	return releaseinfo.Changes{
		Patches: []releaseinfo.Patch{{
			Name: "fix.patch", SHA256: strings.Repeat("c", 64), Files: []string{"pkg/a.go", "vendor/example.com/forked/b.go"},
			Modules: []string{"k8s.io/kubernetes", "example.com/forked"},
		}},
		Modules: []releaseinfo.ModuleChange{
			{Path: "example.com/forked", From: "v1.0.0", To: "v1.0.1", Fork: "example.com/fork", Hash: hash("A"), By: releaseinfo.BySpec},
			{Path: "example.com/local", From: "v1.0.0", Hash: hash("B"), By: releaseinfo.BySpec},
			{Path: "golang.org/x/net", From: "v0.57.0", To: "v0.58.0", Hash: hash("C"), By: "fix.patch"},
		},
		Programs: []releaseinfo.Program{
			{Name: "hello", Package: "example.com/hello", Module: "example.com/hello", Hash: hash("D")},
			{Name: "tool", Package: "example.com/tool/cmd", Module: "example.com/tool", Version: "v1.2.0", Hash: hash("E"), Separate: true},
		},
		FIPS: "v1.0.0",
	}
}

// ChangedModules returns what the build info of a binary with Changes lists.
func ChangedModules() []releaseinfo.Module {
	return []releaseinfo.Module{
		{Path: "stdlib", Version: "go1.26.8"}, {Path: "example.com/fork", Version: "v1.0.1"},
		{Path: "golang.org/x/net", Version: "v0.58.0"}, {Path: "k8s.io/kubernetes", Version: "v1.37.2"},
	}
}
