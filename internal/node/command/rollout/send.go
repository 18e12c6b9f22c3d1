package rollout

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path"
	"time"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/node/state"
)

// spareRoom is what a bundle must leave free, since etcd may be on the same disk.
const spareRoom = 256 << 20

var (
	// receive gives a file its name only if all of it has come.
	receive = script{"receive", `file=$1 size=$2 digest=$3
umask 022; mkdir -p -m 0700 "${file%/*}"; rm -f "$file.part"
head -c "$size" >"$file.part" && [ "$(sha256sum <"$file.part" | cut -c-64)" = "$digest" ] ||
	{ rm -f "$file.part"; echo "it did not arrive whole" >&2; exit 1; }
sync "$file.part"; mv -f "$file.part" "$file"`}
	discard = script{"discard", `rm -rf "$@"`}
)

// sendBundle gives another node the bundle, once, with what it takes to check the signature there.
func (r *run) sendBundle(ctx context.Context, node string, seen inspected) error {
	if node == r.own.Name || r.sent[node] {
		return nil
	}
	b := r.Bundles[seen.current.Platform().Arch]
	r.say(node)(fmt.Sprintf("sending %s, %.2f MiB", r.Name, float64(b.Size)/(1<<20)))
	if err := checkRoom(seen.free, b.Size); err != nil {
		return err
	}
	names := []string{b.Name}
	if r.hasSums(b) {
		names = append(names, checksums.FileName, checksums.SignatureName)
	}
	for _, name := range names {
		if err := r.copy(ctx, r.reach(node), path.Join(b.Dir(), name), path.Join(bundle.ReceivedDir, name)); err != nil {
			return fmt.Errorf("sending the bundle: %w", err)
		}
	}
	r.sent[node] = true
	return nil
}

// hasSums is false for a file that is unsigned, or has its signature inside.
func (r *run) hasSums(b state.RolloutBundle) bool {
	return r.m.Exists(path.Join(b.Dir(), checksums.SignatureName))
}

func (r *run) copy(ctx context.Context, h host, from, to string) error {
	file, err := os.Open(r.m.Path(from))
	if err != nil {
		return err
	}
	defer file.Close()
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	if err != nil {
		return err
	}
	// That is 1 Mbit/s.
	const tries, slowest = 3, 128 << 10
	for range tries {
		limited, cancel := context.WithTimeout(ctx, patience+time.Duration(size/slowest)*time.Second)
		_, err = h.run(limited, io.NewSectionReader(file, 0, size), receive, to, fmt.Sprint(size), fmt.Sprintf("%x", hash.Sum(nil)))
		if cancel(); err == nil || r.m.Clock.Sleep(ctx, time.Second) != nil {
			break
		}
	}
	return err
}

func checkRoom(free, size int64) error {
	if free < size+spareRoom {
		return fmt.Errorf("the disk of %s has %d MiB free, and needs %d for the bundle and to spare; free some space there",
			state.Dir, free>>20, (size+spareRoom)>>20)
	}
	return nil
}
