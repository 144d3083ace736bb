package pgdata

import (
	"bytes"
	"math"
	"math/big"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"
	_ "time/tzdata"
	"unsafe"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/shopspring/decimal"
)

func vectorOf[T Element](t Type, values ...T) Vector {
	return Vector{Type: t, Data: unsafe.Pointer(&values[0]), Len: len(values)}
}

// textsOf takes texts that are short enough to be held in place.
func textsOf(t Type, texts ...string) Vector {
	values := make([]String, len(texts))
	for i, text := range texts {
		values[i] = StringOf([]byte(text))
	}
	return vectorOf(t, values...)
}

func listOf(items Vector) Vector {
	v := vectorOf(ListOf(items.Type), Range{Length: uint64(items.Len)})
	v.Children = []Vector{items}
	return v
}

func withNull(v Vector, row int) Vector {
	v.Valid = []uint64{^(uint64(1) << row)}
	return v
}

func encoded(v Vector, format Format, zone *time.Location) []byte {
	return NewEncoder(v.Type, format, zone)([]byte("x"), &v, 0)[1:]
}

func TestForms(t *testing.T) {
	text := Text.Type()
	pair := Vector{
		Type: Type{Kind: Struct, Fields: []Field{{`a"`, text}, {"", TimestampTZ.Type()}}}, Len: 1,
		Children: []Vector{textsOf(text, "\n\x01é"), vectorOf(TimestampTZ.Type(), int64(0))},
	}
	dictionary := vectorOf(MapOf(Int32.Type(), Bool.Type()), Range{Length: 2})
	dictionary.Children = []Vector{vectorOf[int32](Int32.Type(), 1, 2), withNull(vectorOf(Bool.Type(), true, true), 1)}
	empty := vectorOf(ListOf(text), Range{})
	empty.Children = []Vector{{Type: text}}

	for want, v := range map[string]Vector{
		"t":                    vectorOf(Bool.Type(), true),
		"-128":                 vectorOf(Int8.Type(), int8(-128)),
		"65535":                vectorOf(Uint16.Type(), uint16(65535)),
		"4294967295":           vectorOf(Type{Kind: Int64, Declared: OIDOid}, int64(math.MaxUint32)),
		"18446744073709551615": vectorOf(Uint64.Type(), uint64(math.MaxUint64)),
		"-0":                   vectorOf(Float64.Type(), math.Copysign(0, -1)),
		"NaN":                  vectorOf(Float64.Type(), math.NaN()),
		"1e+15":                vectorOf(Float64.Type(), 1e15),
		"1e-05":                vectorOf(Float64.Type(), 1e-5),
		"0.0001":               vectorOf(Float32.Type(), float32(1e-4)),
		"1.234567e+06":         vectorOf(Float32.Type(), float32(1234567)),
		"-0.05":                vectorOf(DecimalOf(4, 2), int16(-5)),
		"0.000":                vectorOf(DecimalOf(9, 3), int32(0)),
		"10000.00":             vectorOf(DecimalOf(18, 2), int64(1000000)),
		"1.5":                  vectorOf(Numeric(), Wide{Low: 1.5e12}),
		"100":                  vectorOf(Numeric(), Wide{Low: 1e14}),
		"0001-12-31 BC":        vectorOf(Date.Type(), int32(-719163)),
		"10000-01-01":          vectorOf(Date.Type(), int32(2932897)),
		"-infinity":            vectorOf(Date.Type(), int32(-math.MaxInt32)),
		"infinity":             vectorOf(TimestampS.Type(), int64(math.MaxInt64)),
		"24:00:00":             vectorOf(Time.Type(), int64(86400e6)),
		"00:00:00.01+05:30":    vectorOf(TimeTZ.Type(), uint64(10000<<24|(57599-19800))),
		"00:00:00":             vectorOf(Interval.Type(), Span{}),
		"1 mon":                vectorOf(Interval.Type(), Span{Months: 1}),
		"é  ":                  textsOf(Type{Kind: Text, Declared: OIDBpchar, Length: 3}, "é"),
		`\303`:                 textsOf(Type{Kind: Text, Declared: OIDChar}, "é"),
		`\x00ff`:               textsOf(Blob.Type(), "\x00\xff"),
		"[1]":                  textsOf(Type{Kind: JSON, Declared: OIDJSONB}, "[1]"),
		"{}":                   empty,
		"{NULL}":               listOf(Vector{Len: 1}),
		`{"\\x41"}`:            listOf(textsOf(Blob.Type(), "A")),
		`[[1.5,"-Infinity"]]`:  listOf(listOf(vectorOf(Float64.Type(), 1.5, math.Inf(-1)))),
		`{"1":true,"2":null}`:  dictionary,

		"9.999999999999999e+22":                    vectorOf(Float64.Type(), 1e23),
		"1969-12-31 23:59:59.999":                  vectorOf(TimestampMS.Type(), int64(-1)),
		"0001-12-31 00:00:00+00 BC":                vectorOf(TimestampTZ.Type(), int64(-719163*86400e6)),
		"-1 years -2 mons +3 days -100:00:00.5":    vectorOf(Interval.Type(), Span{-14, 3, -360000.5e6}),
		"-1 days +00:00:01":                        vectorOf(Interval.Type(), Span{0, -1, 1e6}),
		"80000000-0000-0001-0000-0000000000ff":     vectorOf(UUID.Type(), Wide{High: 1, Low: 255}),
		"-170141183460469231731687303715884105728": vectorOf(Int128.Type(), Wide{High: math.MinInt64}),
		`{a,NULL,"","null","a b","\"\\","{"}`:      listOf(withNull(textsOf(text, "a", "b", "", "null", "a b", `"\`, "{"), 1)),

		`{"a\"":"\n\u0001é","f2":"1970-01-01T00:00:00+00:00"}`: pair,
	} {
		if got := string(encoded(v, TextFormat, nil)); got != want {
			t.Errorf("%s as text is %q, want %q", v.Type, got, want)
		}
		if got, err := ParamText(v.Type, Param{BinaryFormat, encoded(v, BinaryFormat, nil)}); got != want || err != nil {
			t.Errorf("%s through binary is %q, %v, want %q", v.Type, got, err, want)
		}
		room := make([]byte, 0, 1024)
		for _, format := range []Format{TextFormat, BinaryFormat} {
			encode := NewEncoder(v.Type, format, nil)
			if n := testing.AllocsPerRun(5, func() { encode(room, &v, 0) }); n != 0 {
				t.Errorf("%s in format %d allocates %v times", v.Type, format, n)
			}
		}
	}
}

func TestZonesAndNanoseconds(t *testing.T) {
	zone, err := time.LoadLocation("America/New_York")
	if err != nil {
		t.Fatal(err)
	}
	nanos := vectorOf(TimestampNS.Type(), int64(epochSeconds*1e9+1999))
	for want, v := range map[string]Vector{
		"1969-12-31 19:00:00-05":        vectorOf(TimestampTZ.Type(), int64(0)),
		"1970-06-29 20:00:00-04":        vectorOf(TimestampTZ.Type(), int64(180*86400e6)),
		"1799-12-31 19:03:58-04:56:02":  vectorOf(TimestampTZ.Type(), int64(-5364662400e6)),
		"2000-01-01 00:00:00.000001999": nanos,
	} {
		if got := string(encoded(v, TextFormat, zone)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := readInt64(encoded(nanos, BinaryFormat, zone)); got != 1 {
		t.Errorf("1999 ns are %d µs", got)
	}
}

// agree checks that pgtype reads want from both forms of v, and that ParamText
// turns pgtype's binary form of it into v's text.
func agree[T any](t *testing.T, types *pgtype.Map, v Vector, want T, equal func(a, b T) bool) {
	t.Helper()
	oid := uint32(v.Type.OID())
	for _, format := range []Format{TextFormat, BinaryFormat} {
		var got T
		if err := types.Scan(oid, int16(format), encoded(v, format, nil), &got); err != nil || !equal(got, want) {
			t.Fatalf("%s in format %d: got %v, %v, want %v", v.Type, format, got, err, want)
		}
	}
	data, err := types.Encode(oid, pgtype.BinaryFormatCode, want, nil)
	if err != nil {
		t.Fatal(err)
	}
	got, err := ParamText(v.Type, Param{BinaryFormat, data})
	if text := string(encoded(v, TextFormat, nil)); err != nil || got != text {
		t.Fatalf("%s as a parameter: got %q, %v, want %q", v.Type, got, err, text)
	}
}

func same[T any](a, b T) bool { return reflect.DeepEqual(a, b) }

func TestAgainstPgtype(t *testing.T) {
	types, random := pgtype.NewMap(), rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		n := int64(random.Uint64()) >> random.IntN(64)
		agree(t, types, vectorOf(Int64.Type(), n), n, same)
		if f := math.Float64frombits(random.Uint64()); !math.IsNaN(f) {
			agree(t, types, vectorOf(Float64.Type(), f), f, same)
		}
		agree(t, types, vectorOf(Float32.Type(), float32(n)), float32(n), same)
		agree(t, types, vectorOf(TimestampTZ.Type(), n>>6), time.UnixMicro(n>>6), time.Time.Equal)
		agree(t, types, vectorOf(Date.Type(), int32(n>>42)), time.Unix(n>>42*secondsPerDay, 0).UTC(), time.Time.Equal)
		s := Span{random.Int32N(60) - 30, random.Int32N(5) - 2, n >> 20}
		agree(t, types, vectorOf(Interval.Type(), s), pgtype.Interval{Months: s.Months, Days: s.Days, Microseconds: s.Micros, Valid: true}, same)

		wide, scale := Wide{High: n >> 10, Low: random.Uint64()>>random.IntN(64) | 1}, random.IntN(38)
		if random.IntN(2) == 0 {
			wide.High >>= 63
		}
		unscaled := new(big.Int).Lsh(big.NewInt(wide.High), 64)
		unscaled.Add(unscaled, new(big.Int).SetUint64(wide.Low))
		agree(t, types, vectorOf(DecimalOf(37, uint8(scale)), wide), pgtype.Numeric{Int: unscaled, Exp: int32(-scale), Valid: true},
			func(a, b pgtype.Numeric) bool {
				return decimal.NewFromBigInt(a.Int, a.Exp).Equal(decimal.NewFromBigInt(b.Int, b.Exp))
			})

		word := make([]byte, random.IntN(8))
		for i := range word {
			word[i] = "a \"\\{},\n"[random.IntN(8)]
		}
		list := listOf(textsOf(Text.Type(), string(word), "NULL"))
		agree(t, types, list, []string{string(word), "NULL"}, same)
		if got, err := ParseArray(string(encoded(list, TextFormat, nil))); err != nil || !same(got, Array{{Text: string(word)}, {Text: "NULL"}}) {
			t.Fatalf("%q came back as %v, %v", word, got, err)
		}
		if got, err := ParseBytea(string(appendBytea(nil, word))); err != nil || !bytes.Equal(got, word) {
			t.Fatalf("%q came back as %q, %v", word, got, err)
		}
	}
}
