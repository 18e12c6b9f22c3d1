package compile

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
)

// fixedSettings returns the go command's variables that change the bytes, and so are not the user's to set.
func fixedSettings(arch string, changes Changes) []string {
	return []string{
		"GOOS=linux", "GOARCH=" + arch, "CGO_ENABLED=0", "GOFLAGS=-mod=mod", "GOWORK=off", "GO111MODULE=on",
		"GOAMD64=v1", "GOARM64=v8.0", "GOPPC64=power8", "GOFIPS140=" + cmp.Or(changes.fipsVersion(), "off"), "GOEXPERIMENT=,",
	}
}

// WarnOfEnvironment names each variable of the user's that a compile of these architectures overrides.
func (c *Compiler) WarnOfEnvironment(archs []string, changes Changes) {
	values := map[string]string{}
	for _, setting := range c.Environ {
		name, value, _ := strings.Cut(setting, "=")
		values[name] = value
	}
	c.warnOf(values, "in the environment", archs, changes)
}

// warnOfGoEnvFile does the same for what `go env -w` has set, which takes the go command to find.
func (c *Compiler) warnOfGoEnvFile(ctx context.Context, request Request) {
	var values map[string]string
	out, err := goCommand{dir: c.Cache.Scratch(), env: c.Environ}.run(ctx, nil, "env", "-changed", "-json")
	// Settings that the go command refuses are overridden all the same.
	if err != nil || json.Unmarshal(out, &values) != nil {
		return
	}
	for _, setting := range c.Environ {
		if name, value, _ := strings.Cut(setting, "="); value != "" {
			delete(values, name)
		}
	}
	c.warnOf(values, "from `go env -w`", []string{request.Arch}, request.Changes)
}

func (c *Compiler) warnOf(values map[string]string, where string, archs []string, changes Changes) {
	for _, setting := range fixedSettings(archs[0], changes) {
		name, fixed, _ := strings.Cut(setting, "=")
		value, advice := values[name], "so that a spec gives the same bytes everywhere"
		switch name {
		case "GOOS", "GOARCH":
			advice = "the spec's platforms decide"
			if name == "GOARCH" && slices.Contains(archs, value) {
				continue
			}
		case "GOFIPS140":
			advice = "only `fips: true` in the spec turns FIPS on, with the module " + fipsModule
		case "GOFLAGS":
			value = strings.Join(slices.DeleteFunc(strings.Fields(value), func(flag string) bool {
				return flag == fixed || slices.Contains(buildFlags, flag)
			}), " ")
		}
		if value != "" && value != fixed {
			c.Progress.Notef("Warning: %s=%s %s is ignored: %s.", name, value, where, advice)
		}
	}
}

// toolchainName drops the experiments that a go command was built with, as in go1.26.8-X:nodwarf5.
// They are no part of a toolchain's name, and a compile turns them off.
func toolchainName(goVersion string) string {
	name, _, _ := strings.Cut(goVersion, "X:")
	return strings.TrimRight(name, " -")
}
