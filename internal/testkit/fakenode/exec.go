package fakenode

import (
	"context"
	"errors"
)

// Exec fails, since the fake's containers have no programs. A test that needs one wraps the runtime.
func (r runtime) Exec(context.Context, string, ...string) (string, int, error) {
	return "", 0, errors.New("the fake runtime runs no program in a container")
}
