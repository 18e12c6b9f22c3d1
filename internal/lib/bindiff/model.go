package bindiff

import (
	"math/bits"
	"sync"
)

// A model predicts bits by context mixing. Each input keeps a counter for each of its contexts, and
// a learned weighted sum of their log-odds is the prediction. All is in integers, which every
// processor rounds alike.
type model struct {
	c *coder
	*curves
	// A counter has, from the top: 18 bits of probability, 6 of count, and 8 of its context's hash.
	counters []uint32
	inputs   []input
	weights  [][8]int32 // by set, input and confidence; 1<<16 is 1
}

type input struct {
	line, check uint32 // from the context's hash
	counter     uint32
	odds        int32
	confidence  int // the bit length of the counter's count
}

const (
	maxOdds       = 12<<8 - 1 // log-odds have 8 bits of fraction
	maxCount      = 63
	learningShift = 15
	// either, as the bit to encode, stands for the one that costs less.
	either = 2
)

// curves converts between log-odds and probabilities.
type curves struct {
	probability [2*maxOdds + 1]uint16
	odds        [1 << 12]int16
	rate        [maxCount + 1]int64
}

var sharedCurves = sync.OnceValue(func() *curves {
	const one, decay = 1 << 31, 2139111403 // decay is exp(-1/256)
	c := new(curves)
	for x, e := 0, int64(one); x <= maxOdds; x, e = x+1, e*decay/one {
		p := min(one*certain/(one+e), certain-1)
		c.probability[maxOdds+x], c.probability[maxOdds-x] = uint16(p), uint16(certain-p)
	}
	x := 0
	for i := range c.odds {
		for int(c.probability[x]) < i<<4+8 {
			x++
		}
		c.odds[i] = int16(x - maxOdds)
	}
	for n := range c.rate {
		c.rate[n] = 2 << 16 / int64(2*n+3)
	}
	return c
})

// newModel returns a model with about as many counters as asked for, and with sets sets of weights.
func newModel(c *coder, counters, inputs, sets int) *model {
	m := &model{
		c: c, curves: sharedCurves(),
		counters: make([]uint32, 1<<bits.Len(uint(max(counters, 1<<12)-1))),
		inputs:   make([]input, inputs),
		weights:  make([][8]int32, sets*inputs),
	}
	for i := range m.weights {
		for j := range m.weights[i] {
			m.weights[i][j] = int32(3 << 15 / inputs)
		}
	}
	return m
}

func hash(a, b uint64) uint64 {
	h := (a*0x9e3779b97f4a7c15 ^ b) * 0xd6e8feb86659fd93
	return h ^ h>>32
}

// context gives input i its context for the bits that follow.
func (m *model) context(i int, context uint64) {
	h := hash(context, uint64(i))
	m.inputs[i].line, m.inputs[i].check = uint32(h>>32)&uint32(len(m.counters)-1), max(uint32(h&0xff), 1)
}

// contexts does so for the first inputs, with a part that they all share.
func (m *model) contexts(shared uint64, contexts ...uint64) {
	for i, context := range contexts {
		m.context(i, context+shared*0xa0761d6478bd642f)
	}
}

// bit codes a bit and learns from it. A context has 16 counters in one cache line, of which slot picks one.
func (m *model) bit(bit, slot, set int) int {
	inputs, counters, odds := m.inputs, m.counters, &m.odds
	weights := m.weights[set*len(inputs):][:len(inputs)]
	var sum int64
	for i := range inputs {
		in := &inputs[i]
		v := counters[in.line^uint32(slot)]
		if v&0xff != in.check {
			v = 1<<31 | in.check
		}
		in.counter, in.odds, in.confidence = v, int32(odds[v>>20]), bits.Len32(v>>8&maxCount)
		sum += int64(in.odds) * int64(weights[i][in.confidence&7])
	}
	p := int(m.probability[maxOdds+min(max(sum>>16, -maxOdds), maxOdds)])
	if bit == either {
		bit = bitOf(p > certain/2)
	}
	bit = m.c.bit(bit, p)

	miss := int32(bit*certain - p)
	if abs(int(miss)) <= 1 {
		return bit // most bits of a program are as sure as can be
	}
	goal := int64(bit) * (1<<18 - 1)
	for i := range inputs {
		in := &inputs[i]
		weights[i][in.confidence&7] += (miss*in.odds + 1<<(learningShift-1)) >> learningShift
		q, count := int64(in.counter>>14), in.counter>>8&maxCount
		q += (goal - q) * m.rate[count] >> 16
		counters[in.line^uint32(slot)] = uint32(q)<<14 | min(count+1, maxCount)<<8 | in.check
	}
	return bit
}
