package compile

import (
	"context"
	"slices"
)

// vendor copies the packages of a complete scratch module into its vendor folder, and returns the go
// command that builds from there. Every package in Go's build cache stays valid, and an edit under
// vendor/ recompiles only what depends on it.
func (c *Compiler) vendor(ctx context.Context, gocmd goCommand) (goCommand, error) {
	if _, err := c.download(ctx, gocmd, "mod", "vendor"); err != nil {
		return gocmd, err
	}
	gocmd.env = append(slices.Clone(gocmd.env), "GOFLAGS=-mod=vendor")
	return gocmd, nil
}
