package duck

/*
extern void dredgeLarge(void *info, void *input, void *output);
*/
import "C"

import (
	"errors"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"unsafe"
	"weak"

	bindings "github.com/duckdb/duckdb-go-bindings"

	"github.com/dredge/dredge/pgdata"
)

// Large is a text or a bytea that the engine fetches by a number. Written as a literal,
// it would be copied by each step that builds, parses or plans the statement.
type Large struct {
	id   int64
	data []byte
}

// larges finds each Large, by its id, for as long as something else refers to it. The
// engine calls back without a connection, so there is one for the process.
var larges struct {
	last atomic.Int64
	byID sync.Map
}

// NewLarge keeps data, which must not change. The result must be reachable until
// a statement with its SQL has ended, and its result is closed.
func NewLarge(data []byte) *Large {
	l := &Large{id: larges.last.Add(1), data: data}
	larges.byID.Store(l.id, weak.Make(l))
	runtime.AddCleanup(l, func(id int64) { larges.byID.Delete(id) }, l.id)
	return l
}

func largeName(kind pgdata.Kind, lent bool) string {
	name := "dredge_large_" + engineTypes[kind].name
	if lent {
		return name + "_lent"
	}
	return name
}

// worthLending is the size from which the planner's two copies of a constant matter.
const worthLending = 1 << 20

// SQL returns the value as a Text, for which it must be valid UTF-8, or as a Blob. Where
// it is evaluated once, and not for each row of a table, it need not pass for a constant.
func (l *Large) SQL(kind pgdata.Kind, once bool) string {
	return largeName(kind, once && len(l.data) >= worthLending) + "(" + strconv.FormatInt(l.id, 10) + ")"
}

func (c *Conn) registerLarge() (err error) {
	for _, kind := range []pgdata.Kind{pgdata.Text, pgdata.Blob} {
		err = errors.Join(err,
			c.register(largeName(kind, false), bindings.TypeBigInt, engineTypes[kind].id, C.dredgeLarge, func(bindings.ScalarFunction) {}),
			c.register(largeName(kind, true), bindings.TypeBigInt, engineTypes[kind].id, C.dredgeLarge, bindings.ScalarFunctionSetVolatile))
	}
	return err
}

//export dredgeLarge
func dredgeLarge(info, input, output unsafe.Pointer) { answer(info, input, output, fetchLarge) }

func fetchLarge(input bindings.DataChunk, output bindings.Vector) error {
	rows := int(bindings.DataChunkGetSize(input))
	if rows == 0 {
		return nil
	}
	ids := view(bindings.DataChunkGetVector(input, 0), pgdata.Int64.Type(), rows)
	entry, _ := larges.byID.Load(pgdata.Values[int64](&ids)[0])
	pointer, _ := entry.(weak.Pointer[Large])
	l := pointer.Value()
	if l == nil {
		return errors.New("a parameter's value is gone")
	}
	// The id is a literal, so every row has the same. The engine copies what it keeps.
	values := unsafe.Slice((*pgdata.String)(bindings.VectorGetData(output)), rows)
	for row := range values {
		values[row] = pgdata.StringOf(l.data)
	}
	return nil
}
