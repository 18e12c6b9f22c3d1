package bindiff

// A bucketIndex describes a table that can be computed from a sorted list of words in the new file.
// For each step of the values, counted from the first, the table has the index of the last word that
// is not greater. A group of steps has its first index as a word, and then a byte to add for each.
// No copy can predict such a table once the values have shifted by part of a step.
//
// Copies find the table just past the end of the old file.
type bucketIndex struct {
	size                int // of the table, or 0 if there is none
	list, count, stride int // where the words are
	step, group         int
}

const (
	maxTableSize = 4 << 20
	maxListSize  = 8 << 20
)

func (x *bucketIndex) code(n *numbers, fileSize int) {
	if x.size = n.unsigned(numOther, x.size, min(maxTableSize, fileSize)); x.size == 0 {
		return
	}
	x.list = n.unsigned(numOther, x.list, fileSize)
	x.stride = 4 + n.unsigned(numOther, x.stride-4, 60)
	x.count = 1 + n.unsigned(numOther, x.count-1, min(maxListSize, fileSize)/x.stride-1)
	x.step = n.unsigned(numOther, x.step, 1<<20)
	x.group = n.unsigned(numOther, x.group, 256)
}

func (x *bucketIndex) listSize() int { return x.count * x.stride }

// table computes the table from the bytes of the list.
func (x *bucketIndex) table(list []byte) []byte {
	table := make([]byte, x.size+4+x.group)
	index, value := 0, int(word(list, 0))
	for at := 0; at < x.size; at += 4 + x.group {
		for i := range x.group {
			for index+1 < x.count && int(word(list, (index+1)*x.stride)) <= value {
				index++
			}
			if i == 0 {
				putWord(table, at, uint32(index))
			}
			table[at+4+i] = byte(index) - table[at]
			value += x.step
		}
	}
	return table[:x.size]
}
