// Package hyperpack embeds the sources from which an installed hyperpack compiles hyperkube.
// It sits at the root because go:embed reaches only downward.
package hyperpack

import "embed"

// Sources holds this module's packages. Its layout may change in any release.
//
//go:embed LICENSE go.mod go.sum cmd/pause cmd/installer-stub cmd/iptables-wrapper internal multicall systemd
var Sources embed.FS
