package duck

/*
extern void dredgeHook(void *info, void *input, void *output);
*/
import "C"

import (
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"unsafe"

	bindings "github.com/duckdb/duckdb-go-bindings"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// Hook is a Go function of text that statements can call until it is closed.
type Hook struct {
	id   string
	kind pgdata.Kind
}

// HookFunc fills a result for each of a batch of texts, NULLs included. The engine's threads call it at once.
type HookFunc func(texts *pgdata.Vector, results Results) error

// hooks finds each HookFunc by its id. The engine calls back without a connection, so there is one for the process.
var hooks struct {
	last atomic.Int64
	byID sync.Map
}

// HookKinds are the kinds that a Hook can give.
func HookKinds() []pgdata.Kind {
	return []pgdata.Kind{pgdata.Int64, pgdata.Float64, pgdata.Date, pgdata.Timestamp, pgdata.TimestampTZ, pgdata.Text}
}

// NewHook makes a function that gives one of HookKinds.
func NewHook(kind pgdata.Kind, work HookFunc) Hook {
	h := Hook{id: strconv.FormatInt(hooks.last.Add(1), 10), kind: kind}
	hooks.byID.Store(h.id, work)
	return h
}

// Close ends the hook.
func (h Hook) Close() { hooks.byID.Delete(h.id) }

// Call returns an expression that calls it on a VARCHAR expression.
func (h Hook) Call(text string) string {
	return hookName(h.kind) + "(" + Quote(h.id) + ", " + text + ")"
}

func hookName(kind pgdata.Kind) string { return "dredge_hook_" + engineTypes[kind].name }

// Results is what a hook gives. Values of a fixed size are written to its Vector.
type Results struct {
	pgdata.Vector
	engine bindings.Vector
}

// SetNull gives NULL for a row.
func (r *Results) SetNull(row int) { r.Valid[row/64] &^= 1 << (row % 64) }

// SetText gives a copy of some text for a row.
func (r *Results) SetText(row int, text string) {
	bindings.VectorAssignStringElementLen(r.engine, bindings.IdxT(row), []byte(text))
}

func (c *Conn) registerHooks() (err error) {
	for _, kind := range HookKinds() {
		err = errors.Join(err, c.register(hookName(kind), bindings.TypeVarchar, engineTypes[kind].id, C.dredgeHook, func(f bindings.ScalarFunction) {
			bindings.ScalarFunctionSetSpecialHandling(f)
			bindings.ScalarFunctionSetVolatile(f)
		}))
	}
	return err
}

//export dredgeHook
func dredgeHook(info, input, output unsafe.Pointer) { answer(info, input, output, callHook) }

func callHook(input bindings.DataChunk, output bindings.Vector) error {
	rows := int(bindings.DataChunkGetSize(input))
	if rows == 0 {
		return nil
	}
	ids := view(bindings.DataChunkGetVector(input, 0), pgdata.Text.Type(), rows)
	found, _ := hooks.byID.Load(Row{Vectors: []pgdata.Vector{ids}}.Text(0))
	work, open := found.(HookFunc)
	if !open {
		return pgerr.New(pgerr.InternalError, "a statement has outlived a function that it calls")
	}
	texts := view(bindings.DataChunkGetVector(input, 1), pgdata.Text.Type(), rows)
	bindings.VectorEnsureValidityWritable(output)
	return work(&texts, Results{view(output, pgdata.Type{}, rows), output})
}
