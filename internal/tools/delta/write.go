package delta

import (
	"cmp"
	"context"
	"io"
	"os"
	"slices"

	"github.com/klauspost/compress/zstd"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/pieces"
	"hyperpack/internal/lib/tempfile"
	"hyperpack/internal/model/delta"
)

// Report says where a delta's bytes go.
type Report struct {
	From delta.Base
	// To is the new release's name.
	To, Arch string
	// Size is the delta's, and Whole that of the file which it saves sending.
	Size, Whole int64
	// Files has those that the old release lacks, from the most costly down.
	Files []FileReport
	Notes []string
}

// FileReport is a file of the new release, and what the delta sends for it.
type FileReport struct {
	Path       string
	Size, Sent int64
}

// Write writes the unsigned delta between two payloads, each an installtree.Tree. It refuses no pair, and does not try the result.
func Write(ctx context.Context, w io.Writer, old, next *fstree.Tree, scratchDir string) (*Report, error) {
	from, to := newPayload(scratchDir), newPayload(scratchDir)
	defer from.close()
	defer to.close()
	if err := cmp.Or(from.readTree(old), to.readTree(next)); err != nil {
		return nil, err
	}
	return write(ctx, w, from, to)
}

func write(ctx context.Context, w io.Writer, old, next *payload) (_ *Report, err error) {
	var scratch [3]*os.File
	for i := range scratch {
		if scratch[i], err = tempfile.File(next.scratchDir); err != nil {
			return nil, err
		}
		defer scratch[i].Close()
	}
	var sides [2]*side
	for i, p := range []*payload{old, next} {
		if sides[i], err = newSide(p); err != nil {
			return nil, err
		}
		defer sides[i].shelf.Close()
	}
	from, to := sides[0], sides[1]
	if err := takeApart(ctx, from, to, hasOurZstd(old.Release)); err != nil {
		return nil, err
	}
	if err := cmp.Or(from.cutLarge(ctx), to.cutLarge(ctx)); err != nil {
		return nil, err
	}
	plans := &planner{old: from, patches: scratch[0]}
	if plans.similar, err = newSimilar(ctx, from); err != nil {
		return nil, err
	}
	if plans.gauge, err = delta.NewCompressor(nil); err != nil {
		return nil, err
	}
	out := &script{data: scratch[2], numbers: map[*source]int64{}}
	if out.literals, err = delta.NewCompressor(io.MultiWriter(scratch[1], &out.literalsSize)); err != nil {
		return nil, err
	}
	out.From = delta.Base{ID: old.ID, Name: old.Release.Name(), Kubernetes: old.Release.Kubernetes}
	report := &Report{From: out.From, To: next.Release.Name(), Arch: next.Platform().Arch}
	for _, file := range next.Files {
		if to.files[file.Path] == nil {
			continue
		}
		steps, err := plans.plan(ctx, nil, to.files[file.Path])
		if err != nil {
			return nil, err
		}
		sent, err := out.add(ctx, steps)
		if err != nil {
			return nil, err
		}
		if sent > 0 {
			report.Files = append(report.Files, FileReport{file.Path, file.Size, sent})
		}
		if p := to.files[file.Path]; p.isRuntime() && from.files[file.Path] != nil && sent > file.Size/10 && out.Zstd == "" {
			report.Notes = append(report.Notes, "the runtime's archive was not unpacked; "+
				"for a smaller delta, build both releases and make the delta with one version of hyperpack")
		}
	}
	if err := out.literals.Close(); err != nil {
		return nil, err
	}
	slices.SortStableFunc(report.Files, func(a, b FileReport) int { return cmp.Compare(b.Sent, a.Sent) })
	out.Contents, out.Release = next.contents, next.release
	out.Literals, out.Data = io.NewSectionReader(scratch[1], 0, int64(out.literalsSize)), io.NewSectionReader(scratch[2], 0, out.dataSize)
	out.Scratch += out.mostPacked
	var size counter
	err = delta.Write(io.MultiWriter(w, &size), out.Parts)
	report.Size = int64(size)
	return report, err
}

// script gathers a delta's parts.
type script struct {
	delta.Parts
	literals     *zstd.Encoder
	literalsSize counter
	data         *os.File
	dataSize     int64
	numbers      map[*source]int64
	// mostPacked is the most room that streams take at once before they are compressed.
	mostPacked int64
}

// add adds a file, and returns how many bytes travel for it.
func (s *script) add(ctx context.Context, steps []step) (int64, error) {
	before := s.dataSize + int64(s.literalsSize)
	s.mostPacked = max(s.mostPacked, roomToPack(steps))
	err := walk(steps, func(st step) (err error) {
		if st.old.in != nil {
			st.Source, st.Offset = s.number(st.old.in), st.old.offset
		}
		s.Script = st.AppendTo(s.Script)
		switch st.Op {
		case pieces.Literal:
			err = st.sendTo(ctx, s.literals)
		case pieces.Stored, pieces.Patch:
			s.dataSize += st.sent.Size()
			err = st.sendTo(ctx, s.data)
		case pieces.Zstd:
			s.Zstd = delta.ZstdVersion()
		}
		return err
	})
	err = cmp.Or(err, s.literals.Flush())
	return s.dataSize + int64(s.literalsSize) - before, err
}

func roomToPack(steps []step) (most int64) {
	for _, s := range steps {
		most = max(most, s.PlainSize+s.RecipeSize+roomToPack(s.inner))
	}
	return most
}

// number returns a source's place in the header, and lists it there at its first use.
func (s *script) number(in *source) int64 {
	if number, listed := s.numbers[in]; listed {
		return number
	}
	listed := delta.Source{Path: in.path, Size: in.content.Size()}
	if in.path == "" {
		listed = delta.Source{Op: in.op, In: s.number(in.stream.in), Offset: in.stream.offset, Size: in.stream.size}
		// A recipe is there twice while it is unpacked.
		s.Scratch += in.content.Size() + in.recipe.size
	}
	s.numbers[in] = int64(len(s.Sources))
	s.Sources = append(s.Sources, listed)
	return s.numbers[in]
}
