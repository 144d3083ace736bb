package duck

/*
extern void dredgeKept(void *info, void *input, void *output);
*/
import "C"

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	bindings "github.com/duckdb/duckdb-go-bindings"

	"github.com/dredge/dredge/pgdata"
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

// skipped finds the sets of each scan by a number. The engine calls back without a
// connection, so there is one for the process.
var skipped struct {
	last atomic.Int64
	byID sync.Map
}

const keptName = "dredge_kept"

// Skip returns a condition for read_parquet that leaves some rows of each of its files
// out. It is good on any connection until release is called.
func Skip(byFile []Positions) (condition string, release func()) {
	id := skipped.last.Add(1)
	skipped.byID.Store(id, byFile)
	return fmt.Sprintf("%s(%d::BIGINT, file_index::BIGINT, file_row_number)", keptName, id), func() { skipped.byID.Delete(id) }
}

func (c *Conn) registerKept() error {
	return c.register(keptName, bindings.TypeBigInt, bindings.TypeBoolean, C.dredgeKept, func(bindings.ScalarFunction) {})
}

//export dredgeKept
func dredgeKept(info, input, output unsafe.Pointer) { answer(info, input, output, markKept) }

func markKept(input bindings.DataChunk, output bindings.Vector) error {
	count := int(bindings.DataChunkGetSize(input))
	if count == 0 {
		return nil
	}
	argument := func(i bindings.IdxT) []int64 {
		v := view(bindings.DataChunkGetVector(input, i), pgdata.Int64.Type(), count)
		return pgdata.Values[int64](&v)[:count]
	}
	entry, _ := skipped.byID.Load(argument(0)[0])
	byFile, ok := entry.([]Positions)
	if !ok {
		return errors.New("a scan has outlasted its list of deleted rows")
	}
	files, rows, kept := argument(1), argument(2), unsafe.Slice((*bool)(bindings.VectorGetData(output)), count)
	for i := range kept {
		kept[i] = !byFile[files[i]].has(rows[i])
	}
	return nil
}
