package pgdata

import (
	"strings"
	"testing"

	"github.com/dredge/dredge/pgerr"
)

func TestTypeNamesRoundTrip(t *testing.T) {
	types := []Type{DecimalOf(1, 0), DecimalOf(9, 2), DecimalOf(MaxPrecision, MaxPrecision)}
	for kind := Bool; kind < List; kind++ {
		if kind != Decimal {
			types = append(types, kind.Type())
		}
	}
	for range 2 {
		for _, inner := range types {
			var fields []Field
			for _, name := range []string{"a", "_", "a_b", "int32", "Upper", "a1b", "1", "", "b c", `q"\`, "<a: b, c>", "é\n\x00", "\xff"} {
				fields = append(fields, Field{name, inner})
			}
			types = append(types, ListOf(inner), MapOf(Text.Type(), inner), Type{Kind: Struct, Fields: fields})
		}
	}
	for _, want := range types {
		if got, err := ParseType(want.String()); err != nil || !got.Equal(want) {
			t.Errorf("%s came back as %s: %v", want, got, err)
		}
	}
}

func TestParseTypeRefuses(t *testing.T) {
	for _, name := range []string{
		"", "null", "bigint", "int32 int32", "int32(4)", "decimal", "decimal(9)", "decimal(0,0)", "decimal(39,0)", "decimal(2,3)",
		"decimal(-1,0)", "list", "list<>", "list<int32", "list<int32, int32>", "map<int32>", "struct<>", "struct<int32>",
		"struct<a: int32,>", `struct<"a: int32>`, "int32\x00", strings.Repeat("list<", 1000) + "int32" + strings.Repeat(">", 1000),
	} {
		if got, err := ParseType(name); !pgerr.Is(err, pgerr.UndefinedObject) {
			t.Errorf("%.40q gave %s and error %v", name, got, err)
		}
	}
}
