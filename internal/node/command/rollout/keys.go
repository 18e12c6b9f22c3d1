package rollout

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

// A node that ends on another release than the rollout's gets its own keys back. Its copy of them is named after the
// rollout's release, so no later rollout can restore keys that have been retired since. An empty copy stands for no keys.
// Both scripts take the copy and state.TrustFile, and are safe to repeat.
var (
	keepKeys = script{"keep-keys", `[ ! -e "$1" ] || exit 0
umask 022; mkdir -p -m 0700 "${1%/*}"; rm -f "${1%-*}"-*
if [ -e "$2" ]; then cp "$2" "$1.new"; else : >"$1.new"; fi
sync "$1.new"; mv "$1.new" "$1"; sync "${1%/*}"`}
	// restoreKeys also takes the node's list of contents, the release's IDs, and whether the rollout has ended.
	restoreKeys = script{"restore-keys", `[ -e "$1" ] || exit 0
id=$(sha256sum <"$3" | cut -c-64)
case " $4 " in
*" $id "*) [ "$5" = false ] || rm "$1" ;;
*) if [ -s "$1" ]; then mv -f "$1" "$2"; else rm -f "$2" "$1"; fi ;;
esac
sync "${1%/*}" "${2%/*}"`}
)

// ids returns those of the release's payloads, sorted.
func ids(bundles map[string]state.RolloutBundle) (list []string) {
	for b := range maps.Values(bundles) {
		list = append(list, b.ID)
	}
	slices.Sort(list)
	return list
}

// keysFile holds the keys that take a release's files. nextKeysFile, if it exists, holds those that a node trusts once
// it runs the release.
func keysFile(bundles map[string]state.RolloutBundle) string {
	return state.OutgoingDir + "/trust-" + ids(bundles)[0] + ".json"
}

func nextKeysFile(bundles map[string]state.RolloutBundle) string {
	return state.OutgoingDir + "/trust-next-" + ids(bundles)[0] + ".json"
}

func (r *run) keptKeys() string { return state.RolloutDir + "/keys-before-" + ids(r.Bundles)[0] }

// changesKeys is false on the way back, where a key that was retired must stay so.
func (r *run) changesKeys() bool {
	return !r.Back && (r.Signed || r.m.Exists(nextKeysFile(r.Bundles)))
}

// sendKeys makes a node trust the keys that the rollout goes by, before its install.
func (r *run) sendKeys(ctx context.Context, h host, seen inspected) error {
	if !r.changesKeys() {
		if seen.keys != none {
			return fmt.Errorf("it takes only signed releases; add --key, or remove %s there", state.TrustFile.Path)
		}
		return nil
	}
	if _, err := r.script(ctx, h, keepKeys, r.keptKeys(), state.TrustFile.Path); err != nil {
		return fmt.Errorf("keeping a copy of its keys: %w", err)
	}
	// With keys, an older installer would ask for the sums. It is given the file's digest instead.
	digestOnly := seen.keys == none && !r.hasSums(r.Bundles[seen.current.Platform().Arch])
	if digestOnly || !r.Signed || seen.keys == fmt.Sprintf("%x", sha256.Sum256([]byte(r.m.Text(keysFile(r.Bundles))))) {
		return nil
	}
	if err := r.copy(ctx, h, keysFile(r.Bundles), state.TrustFile.Path); err != nil {
		return fmt.Errorf("sending the key: %w", err)
	}
	return nil
}

// sendNextKeys gives a node that runs the release its keys. Its installer may be too old to remember them.
func (r *run) sendNextKeys(ctx context.Context, h host) error {
	if r.Back || !r.m.Exists(nextKeysFile(r.Bundles)) {
		return nil
	}
	if err := r.copy(ctx, h, nextKeysFile(r.Bundles), state.TrustFile.Path); err != nil {
		return fmt.Errorf("sending the release's keys: %w", err)
	}
	return nil
}

// restoreKeys gives a node its own keys back, unless it runs the release.
func (r *run) restoreKeys(ctx context.Context, node string, ended bool) {
	if !r.changesKeys() {
		return
	}
	contents := installed.CurrentDir + "/" + installtree.ContentsName
	args := []string{r.keptKeys(), state.TrustFile.Path, contents, strings.Join(ids(r.Bundles), " "), fmt.Sprint(ended)}
	if _, err := r.script(ctx, r.reach(node), restoreKeys, args...); err != nil {
		r.m.Notef("warning: %s may trust the keys of %s without running it; its earlier keys are in %s there: %v", node, r.Name, r.keptKeys(), err)
	}
}
