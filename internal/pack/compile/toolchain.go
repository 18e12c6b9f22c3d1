package compile

import (
	"context"
	"errors"
	"go/version"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// WarnOfOldToolchain says so if the lock's Go is older than the one that upstream builds this Kubernetes with.
// The standard library is in every component, and Go's patch releases fix its vulnerabilities.
func (c *Compiler) WarnOfOldToolchain(ctx context.Context, lock *Lock) {
	if lock == nil {
		return
	}
	// With no go command or no module there is nothing to compare, and whatever needs them says so.
	upstream, err := c.upstreamToolchain(ctx, lock.Kubernetes)
	if pinned := toolchainName(lock.Toolchain); err == nil && version.IsValid(pinned) && version.Compare(pinned, upstream) < 0 {
		c.Progress.Notef("warning: the lock pins %s, but Kubernetes %s is built with %s, so the binary lacks Go's later security fixes; "+
			"install %[3]s or newer, and run `hyperpack lock --update`", pinned, lock.Kubernetes, upstream)
	}
}

// upstreamToolchain reads Kubernetes' .go-version. The answer is cached, so that a build with nothing
// to compile still runs no go command.
func (c *Compiler) upstreamToolchain(ctx context.Context, kubernetes string) (toolchain string, err error) {
	key := []string{".go-version", kubernetes}
	if c.Cache.Recall(key, &toolchain) {
		return toolchain, nil
	}
	var upstream module
	out, err := c.download(ctx, c.goCommand(c.Cache.Scratch(), runtime.GOARCH, Changes{}),
		"mod", "download", "-json", kubernetesModule+"@"+kubernetes)
	if err := decodeModule(out, err, &upstream); err != nil {
		return "", err
	}
	text, err := os.ReadFile(filepath.Join(upstream.Dir, ".go-version"))
	if err == nil {
		toolchain = "go" + strings.TrimSpace(string(text))
	} else if !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	return toolchain, c.Cache.Remember(key, toolchain)
}
