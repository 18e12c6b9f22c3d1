package bindiff

import (
	"slices"
	"sort"
)

func choosePlan(old, target []byte) *plan {
	if before, after := readProgram(old), readProgram(target); before != nil && after != nil {
		return programPlan(before, after)
	}
	return plainPlan(old, target)
}

func plainPlan(old, target []byte) *plan {
	x := newIndex(len(old))
	x.fill(old)
	return &plan{copies: align(x, target)}
}

// programPlan aligns two programs twice. The first time their fields are blank, which finds where most
// things went. That predicts the fields, and so the second time can also align tables that hold
// nothing else, and tell apart functions that differ only in what they call.
func programPlan(before, after *program) *plan {
	old, target := before.data, after.data
	p, x := &plan{oldSize: len(old), size: len(target)}, newIndex(len(old))
	v := &survey{plan: p, old: old, target: target, sections: pair(before, after)}
	for _, s := range v.sections {
		p.regions = append(p.regions, s.region)
	}
	image, scratch := slices.Clone(old), slices.Clone(target)
	blank(image, before)
	blank(scratch, after)
	x.fill(image)
	p.copies = align(x, scratch)
	v.chooseMoves(scratch, true)

	v.predict(image)
	x.fill(image)
	p.copies = align(x, target)
	if p.buckets = after.buckets; p.buckets.size > 0 {
		p.copies = overlay(p.copies, span{int32(len(old)), int32(after.table), int32(p.buckets.size)})
	}
	v.chooseMoves(scratch, false)
	return p
}

// blank clears whatever may be a field in image, which is a copy of the program.
func blank(image []byte, p *program) {
	for i := range p.sections {
		s := &p.sections[i]
		s.scan(p.data, s.start, s.end, func(at int) bool {
			v := word(p.data, at)
			if s.form == words && s.known == nil && v < 1<<12 {
				return false // seldom an address, and what is left to align by
			}
			u, _ := s.firstRule(p.data, at)
			if u != nil && s.form == arm64 {
				putWord(image, at, arm64Rewrite(v, 0, 0))
			} else if u != nil {
				putWord(image, at, 0)
			}
			return u != nil
		})
	}
}

// overlay adds top to copies, and cuts from them what it covers.
func overlay(copies []span, top span) []span {
	first := sort.Search(len(copies), func(i int) bool { return copies[i].toEnd() > int(top.to) })
	end := sort.Search(len(copies), func(i int) bool { return int(copies[i].to) >= top.toEnd() })
	with := []span{top}
	if first < end {
		if s := copies[first]; s.to < top.to {
			with = []span{{s.from, s.to, top.to - s.to}, top}
		}
		if s := copies[end-1]; s.toEnd() > top.toEnd() {
			cut := int32(top.toEnd()) - s.to
			with = append(with, span{s.from + cut, s.to + cut, s.n - cut})
		}
	}
	return slices.Replace(copies, first, end, with...)
}
