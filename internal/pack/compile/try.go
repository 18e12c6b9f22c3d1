package compile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"go/version"
	"regexp"
	"runtime"
	"strings"

	"hyperpack/internal/model/component"
)

// ErrNewerGo is Try's error when a module's go.mod asks for a later Go.
var ErrNewerGo = errors.New("it needs a newer Go")

// TypeError is Try's error when a package would not compile.
type TypeError struct {
	Message string
	// Suspects holds the modules that are the likeliest to be at fault.
	Suspects []string
}

func (e TypeError) Error() string { return "it does not compile: " + e.Message }

// HigherNeeded is Try's error when modules that the changes name require higher versions of each other, by module.
type HigherNeeded map[string]string

func (h HigherNeeded) Error() string {
	return fmt.Sprintf("the modules need %v", map[string]string(h))
}

// Trial is what Try tries.
type Trial struct {
	Kubernetes string
	Changes    Changes
	// Toolchain is the Go to stay with, unless the go command is newer.
	Toolchain string
	// Open names the modules of Changes whose versions are not yet chosen, and so should be what the others need.
	Open []string
}

var needsGo = regexp.MustCompile(`requires go >= (\S+)`)

// Try resolves the changes, and type-checks every package that depends on a moved module. That finds nearly all that a
// compile would, in far less time.
func (c *Compiler) Try(ctx context.Context, trial Trial) error {
	return c.try(ctx, trial, lockedComponents(trial.Changes))
}

func (c *Compiler) try(ctx context.Context, trial Trial, components []component.Component) error {
	toolchain, err := c.goCommand(c.Cache.Scratch(), runtime.GOARCH, Changes{}).toolchain(ctx)
	if err != nil {
		return err
	}
	if version.Compare(trial.Toolchain, toolchain) > 0 {
		toolchain = trial.Toolchain
	}
	held := *c
	if version.IsValid(toolchain) {
		// Left to itself the go command would fetch whichever Go a module asks for.
		held.Environ = goCommand{env: c.Environ}.with("GOTOOLCHAIN=" + toolchain).env
	}
	request := Request{Components: components, Changes: trial.Changes}
	_, err = held.resolveThen(ctx, trial.Kubernetes, request, func(s *scratch) error {
		needed := HigherNeeded{}
		for _, path := range trial.Open {
			if have, need := trial.Changes.Modules[path].Version, s.mod.needs[path].Version; have != "" && higher(have, need) != have {
				needed[path] = need
			}
		}
		if len(needed) > 0 {
			return needed
		} else if version.Compare(version.Lang(toolchain), version.Lang(strings.Fields(runtime.Version())[0])) > 0 {
			c.Progress.Notef("This hyperpack cannot type-check for %s, so only the build will tell whether the modules compile.", toolchain)
			return nil
		}
		return s.typeCheck(ctx)
	})
	if match := needsGo.FindStringSubmatch(fmt.Sprint(err)); match != nil {
		return fmt.Errorf("%w, %s", ErrNewerGo, match[1])
	}
	return cmp.Or(ctx.Err(), err)
}
