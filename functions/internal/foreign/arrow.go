package foreign

import (
	"encoding/base64"
	"slices"
	"time"

	flatbuffers "github.com/google/flatbuffers/go"
)

// The places of what is read in Arrow's Message, Schema, Field and Duration.
const (
	messageHeader  = 8
	schemaFields   = 6
	fieldKind      = 8
	fieldType      = 10
	fieldChildren  = 14
	durationUnit   = 4
	kindOfDuration = 18
)

// durations returns the unit of each leaf that is a duration, and zero for the others. Parquet has
// no such type, so Arrow writes integers and says what they are in a schema of its own.
// Arrow's own reader of that would allocate and recurse as far as a damaged one asks.
func (f *Footer) durations() (units []time.Duration) {
	i := slices.IndexFunc(f.Pairs, func(p pair) bool { return p.Key == "ARROW:schema" })
	if i < 0 {
		return nil
	}
	message, err := base64.StdEncoding.DecodeString(f.Pairs[i].Value)
	if err != nil {
		return nil
	}
	defer func() {
		if recover() != nil { // which is how flatbuffers reports an offset beyond the end
			units = nil
		}
	}()
	if flatbuffers.GetInt32(message) == -1 {
		message = message[4:]
	}
	message = message[4:] // its length
	budget := len(f.Schema)
	var visit func(parent flatbuffers.Table, slot flatbuffers.VOffsetT) int
	visit = func(parent flatbuffers.Table, slot flatbuffers.VOffsetT) (count int) {
		list := flatbuffers.UOffsetT(parent.Offset(slot))
		for ; list != 0 && count < parent.VectorLen(list) && budget > 0; count++ {
			budget--
			field := flatbuffers.Table{Bytes: message, Pos: parent.Indirect(parent.Vector(list) + flatbuffers.UOffsetT(4*count))}
			if visit(field, fieldChildren) == 0 {
				units = append(units, unitOf(field))
			}
		}
		return count
	}
	visit(member(flatbuffers.Table{Bytes: message, Pos: flatbuffers.GetUOffsetT(message)}, messageHeader), schemaFields)
	if len(units) != len(f.leafElements()) || slices.Max(units) == 0 {
		return nil
	}
	return units
}

func member(parent flatbuffers.Table, slot flatbuffers.VOffsetT) (child flatbuffers.Table) {
	parent.Union(&child, flatbuffers.UOffsetT(parent.Offset(slot)))
	return child
}

func unitOf(field flatbuffers.Table) time.Duration {
	if field.GetByteSlot(fieldKind, 0) != kindOfDuration {
		return 0
	}
	duration := member(field, fieldType)
	return [...]time.Duration{time.Second, time.Millisecond, time.Microsecond, time.Nanosecond}[duration.GetInt16Slot(durationUnit, 1)]
}
