package duck

/*
extern void dredgeScalar(void *info, void *input, void *output);
*/
import "C"

import (
	"errors"
	"strings"
	"unsafe"

	bindings "github.com/duckdb/duckdb-go-bindings"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/pgfunc"
)

// scalarName is the engine's one function for all of pgfunc.
const scalarName = "dredge_scalar"

// Call returns an expression that runs a function of pgfunc on VARCHAR
// expressions, and gives a VARCHAR. It must not be stored in a table's
// definition, because the engine replays its log before it knows the function.
func Call(name pgfunc.Name, args ...string) string {
	return scalarName + "(" + Quote(string(name)) + ", " + strings.Join(args, ", ") + ")"
}

// Calls reports whether an expression may hold the result of Call.
func Calls(sql string) bool { return strings.Contains(sql, scalarName+"(") }

func (c *Conn) registerScalar() error {
	return c.register(scalarName, bindings.TypeVarchar, bindings.TypeVarchar, C.dredgeScalar, bindings.ScalarFunctionSetSpecialHandling)
}

// register adds a function of any number of arguments of one type.
func (c *Conn) register(name string, takes, gives bindings.Type, run unsafe.Pointer, adjust func(bindings.ScalarFunction)) error {
	f, argument, result := bindings.CreateScalarFunction(), bindings.CreateLogicalType(takes), bindings.CreateLogicalType(gives)
	defer bindings.DestroyScalarFunction(&f)
	defer bindings.DestroyLogicalType(&argument)
	defer bindings.DestroyLogicalType(&result)
	bindings.ScalarFunctionSetName(f, name)
	bindings.ScalarFunctionSetVarargs(f, argument)
	bindings.ScalarFunctionSetReturnType(f, result)
	bindings.ScalarFunctionSetFunction(f, run)
	adjust(f)
	if bindings.RegisterScalarFunction(c.handle, f) == bindings.StateError {
		return errors.New("cannot register a function with DuckDB")
	}
	return nil
}

// answer runs a function's work on a batch, and tells the engine if it fails.
func answer(info, input, output unsafe.Pointer, work func(bindings.DataChunk, bindings.Vector) error) {
	report := func(failure *pgerr.Error) {
		bindings.ScalarFunctionSetError(bindings.FunctionInfo{Ptr: info}, raised+string(failure.Code)+": "+failure.Message)
	}
	// On one of the engine's threads, a panic would end the server.
	defer func() {
		if r := recover(); r != nil {
			report(pgerr.New(pgerr.InternalError, "%v", r))
		}
	}()
	if err := work(bindings.DataChunk{Ptr: input}, bindings.Vector{Ptr: output}); err != nil {
		report(pgerr.From(err))
	}
}

//export dredgeScalar
func dredgeScalar(info, input, output unsafe.Pointer) { answer(info, input, output, callRows) }

func callRows(input bindings.DataChunk, output bindings.Vector) error {
	rows := int(bindings.DataChunkGetSize(input))
	vectors := make([]pgdata.Vector, bindings.DataChunkGetColumnCount(input))
	for i := range vectors {
		vectors[i] = view(bindings.DataChunkGetVector(input, bindings.IdxT(i)), pgdata.Text.Type(), rows)
	}
	bindings.VectorEnsureValidityWritable(output)
	var caller pgfunc.Caller
	args := make([]pgfunc.Text, len(vectors))
	for row := range rows {
		for i := range vectors {
			if vectors[i].IsNull(row) {
				args[i] = pgfunc.Text{Null: true}
			} else if text := pgdata.Values[pgdata.String](&vectors[i])[row].Bytes(); args[i].Null || string(text) != args[i].Value {
				args[i] = pgfunc.Text{Value: string(text)}
			}
		}
		switch result, err := caller.Call(pgfunc.Name(args[0].Value), args[1:]); {
		case err != nil:
			return err
		case result.Null:
			bindings.ValiditySetRowInvalid(bindings.VectorGetValidity(output), bindings.IdxT(row))
		default:
			bindings.VectorAssignStringElementLen(output, bindings.IdxT(row), []byte(result.Value))
		}
	}
	return nil
}
