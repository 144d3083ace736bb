package duck

/*
extern void dredgeKept(void *info, void *input, void *output);
*/
import "C"

import (
	"errors"
	"math/bits"
	"sync"
	"sync/atomic"
	"unsafe"

	bindings "github.com/duckdb/duckdb-go-bindings"
)

// Positions is a set of a file's rows, as a bit for each up to the last.
type Positions []uint64

// Add adds a row, and reports whether it is new to the set.
func (p *Positions) Add(row int64) bool {
	if word := int(row / 64); word >= len(*p) {
		*p = append(*p, make(Positions, word+1-len(*p))...)
	}
	isNew := !p.has(row)
	(*p)[row/64] |= 1 << (row % 64)
	return isNew
}

func (p Positions) has(row int64) bool {
	word := uint64(row) / 64
	return word < uint64(len(p)) && p[word]>>(uint64(row)%64)&1 != 0
}

// markRun says of each row from the first on whether it is not in the set. Its time
// goes by the rows that are.
func (p Positions) markRun(first int64, kept []bool) {
	kept[0] = true
	for filled := 1; filled < len(kept); {
		filled += copy(kept[filled:], kept[:filled])
	}
	end := first + int64(len(kept))
	for word := first / 64; word < int64(len(p)) && word*64 < end; word++ {
		for rest := p[word]; rest != 0; rest &= rest - 1 {
			if row := word*64 + int64(bits.TrailingZeros64(rest)); first <= row && row < end {
				kept[row-first] = false
			}
		}
	}
}

// The engine copies a constant argument for every row. So a row is named by one
// number: the slot of its file's set, above its position.
const (
	positionBits = 36
	positionMask = 1<<positionBits - 1
	slots        = 1 << (63 - positionBits)
)

// skipped finds each set by the name of its file's first row. The engine calls back
// without a connection, so there is one for the process.
var skipped struct {
	last   atomic.Int64
	bySlot sync.Map
}

const keptName = "dredge_kept"

// Skip returns a condition for read_parquet that leaves some rows of each of its files
// out. It is good on any connection until release is called.
func Skip(byFile []Positions) (condition string, release func()) {
	taken := make([]int64, len(byFile))
	for i, set := range byFile {
		for inUse := true; inUse; {
			taken[i] = skipped.last.Add(1) % slots << positionBits
			_, inUse = skipped.bySlot.LoadOrStore(taken[i], set)
		}
	}
	return keptName + "((" + Ints(taken) + ")[file_index::BIGINT + 1] | file_row_number)", sync.OnceFunc(func() {
		for _, slot := range taken {
			skipped.bySlot.Delete(slot)
		}
	})
}

func (c *Conn) registerKept() error {
	return c.register(keptName, bindings.TypeBigInt, bindings.TypeBoolean, C.dredgeKept, func(bindings.ScalarFunction) {})
}

//export dredgeKept
func dredgeKept(info, input, output unsafe.Pointer) {
	answer(info, input, output, func(input bindings.DataChunk, output bindings.Vector) error {
		count := bindings.DataChunkGetSize(input)
		rows := unsafe.Slice((*int64)(bindings.VectorGetData(bindings.DataChunkGetVector(input, 0))), count)
		return markKept(rows, unsafe.Slice((*bool)(bindings.VectorGetData(output)), count))
	})
}

func markKept(rows []int64, kept []bool) error {
	var set Positions
	slot := int64(-1)
	for i, row := range rows {
		if row&^positionMask != slot {
			slot = row &^ positionMask
			entry, _ := skipped.bySlot.Load(slot)
			var ok bool
			if set, ok = entry.(Positions); !ok {
				return errors.New("a scan has outlasted its list of deleted rows")
			}
			if i == 0 && consecutive(rows) {
				set.markRun(row&positionMask, kept)
				return nil
			}
		}
		kept[i] = !set.has(row & positionMask)
	}
	return nil
}

// consecutive reports whether each number is one more than the last, as in a scan with no other filter.
func consecutive(rows []int64) bool {
	next, differ := rows[0], int64(0)
	if rows[len(rows)-1]-next != int64(len(rows)-1) {
		return false
	}
	for ; len(rows) >= 4; rows, next = rows[4:], next+4 {
		differ |= (rows[0] ^ next) | (rows[1] ^ (next + 1)) | (rows[2] ^ (next + 2)) | (rows[3] ^ (next + 3))
	}
	for i, row := range rows {
		differ |= row ^ (next + int64(i))
	}
	return differ == 0
}
