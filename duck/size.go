package duck

/*
#include <stdlib.h>
extern void dredgeFitsText(void *info, void *input, void *output);
extern void dredgeFitsList(void *info, void *input, void *output);
*/
import "C"

import (
	"errors"
	"unsafe"

	bindings "github.com/duckdb/duckdb-go-bindings"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// DuckDB does not count the strings and lists that its functions make, and cannot be
// interrupted while they do. These two are asked first.
const (
	fitsTextName = "dredge_fits_text"
	fitsListName = "dredge_fits_list"
)

// FitsText returns a condition that holds, or else fails, before a string of some bytes
// is made. Like Call, it must not be stored in a table's definition.
func FitsText(bytes string) string { return fitsTextName + "(" + bytes + ")" }

// FitsList is FitsText for a list of numbers or times that is then unnested. It also keeps
// the planner from making the list, which takes twenty times the memory.
func FitsList(elements string) string { return fitsListName + "(8 * " + elements + ")" }

func (c *Conn) registerSizes() error {
	tell := func(f bindings.ScalarFunction) {
		shares := (*limits)(C.malloc(C.size_t(unsafe.Sizeof(limits{}))))
		*shares = c.db.limits
		bindings.ScalarFunctionSetExtraInfo(f, unsafe.Pointer(shares), C.free)
	}
	return errors.Join(
		c.register(fitsTextName, bindings.TypeDouble, bindings.TypeBoolean, C.dredgeFitsText, tell),
		c.register(fitsListName, bindings.TypeDouble, bindings.TypeBoolean, C.dredgeFitsList, func(f bindings.ScalarFunction) {
			tell(f)
			bindings.ScalarFunctionSetVolatile(f)
		}))
}

func limitsIn(info unsafe.Pointer) limits {
	return *(*limits)(bindings.ScalarFunctionGetExtraInfo(bindings.FunctionInfo{Ptr: info}))
}

//export dredgeFitsText
func dredgeFitsText(info, input, output unsafe.Pointer) {
	answer(info, input, output, func(input bindings.DataChunk, output bindings.Vector) error {
		largest, all := admit(input, output)
		if err := limitsIn(info).checkValue(largest); err != nil {
			return err
		}
		return limitsIn(info).checkBatch(all)
	})
}

//export dredgeFitsList
func dredgeFitsList(info, input, output unsafe.Pointer) {
	answer(info, input, output, func(input bindings.DataChunk, output bindings.Vector) error {
		_, all := admit(input, output)
		return limitsIn(info).checkBatch(all)
	})
}

// admit answers true for each size in a batch, and returns the largest and their sum.
func admit(input bindings.DataChunk, output bindings.Vector) (largest, all int64) {
	const absurd = 1 << 48 // low enough that a batch of them has a sum
	rows := int(bindings.DataChunkGetSize(input))
	sizes := view(bindings.DataChunkGetVector(input, 0), pgdata.Float64.Type(), rows)
	answers := unsafe.Slice((*bool)(bindings.VectorGetData(output)), rows)
	for row, size := range pgdata.Values[float64](&sizes) {
		answers[row] = true
		if !sizes.IsNull(row) && size > 0 {
			bytes := int64(min(size, absurd))
			largest, all = max(largest, bytes), all+bytes
		}
	}
	return largest, all
}

func (l limits) checkBatch(bytes int64) error {
	if bytes <= l.batch {
		return nil
	}
	return pgerr.New(pgerr.OutOfMemory, "out of memory: a function would make %d bytes at once, and may make %d, which is a quarter of --memory-limit", bytes, l.batch)
}
