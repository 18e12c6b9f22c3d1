package delta

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"slices"
)

const (
	sketchSize = 128
	// maxSharers bounds the parts noted for one hash, such as that of a licence's text.
	maxSharers = 8
)

// sketch returns the smallest hashes of a part's runs of 16 bytes. Two parts share about as many of those as of all their runs.
func sketch(ctx context.Context, p *part) ([]uint64, error) {
	const odd = 0x9e3779b97f4a7c15
	smallest := make([]uint64, 0, sketchSize+1)
	bound := uint64(math.MaxUint64)
	buffer, r := make([]byte, min(p.size, 256<<10)), interruptible{ctx, p.reader()}
	for low, high := uint64(0), uint64(0); ; {
		n, err := r.Read(buffer)
		for _, b := range buffer[:n] {
			low, high = low<<8|uint64(b), high<<8|low>>56
			hash := (high*odd ^ ^low) * odd
			if hash = (hash ^ hash>>32) * odd; hash >= bound {
				continue
			}
			if i, known := slices.BinarySearch(smallest, hash); !known {
				if smallest = slices.Insert(smallest, i, hash); len(smallest) > sketchSize {
					smallest, bound = smallest[:sketchSize], smallest[sketchSize]
				}
			}
		}
		if errors.Is(err, io.EOF) {
			return smallest, nil
		} else if err != nil {
			return nil, err
		}
	}
}

// similar finds the old part that is most like a new one. It goes by their bytes, since a layer has no name, and a
// library's changes with its version.
type similar map[uint64][]*part

func newSimilar(ctx context.Context, old *side) (similar, error) {
	// maxHashes keeps the index within about 200 MiB. The largest parts come first.
	const maxHashes = 2 << 20
	index := similar{}
	for _, p := range slices.SortedStableFunc(slices.Values(old.differing), func(a, b *part) int { return cmp.Compare(b.size, a.size) }) {
		if p.children != nil || p.size > maxPatched || len(index) > maxHashes {
			continue
		}
		hashes, err := sketch(ctx, p)
		if err != nil {
			return nil, err
		}
		for _, hash := range hashes {
			if len(index[hash]) < maxSharers {
				index[hash] = append(index[hash], p)
			}
		}
	}
	return index, nil
}

// to returns nil if no part has a sixteenth in common with p, since a patch is slow for bytes that are new.
func (index similar) to(ctx context.Context, p *part) (best *part, _ error) {
	hashes, err := sketch(ctx, p)
	votes := map[*part]int{}
	for _, hash := range hashes {
		for _, old := range index[hash] {
			if votes[old]++; votes[old] > max(votes[best], len(hashes)/16) {
				best = old
			}
		}
	}
	return best, err
}
