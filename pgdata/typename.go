package pgdata

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/scanner"

	"github.com/dredge/dredge/pgerr"
)

// kindNames are the names of kinds in the catalog, where int8 is one byte.
var kindNames = [...]string{
	Null: "null", Bool: "boolean",
	Int8: "int8", Int16: "int16", Int32: "int32", Int64: "int64", Int128: "int128",
	Uint8: "uint8", Uint16: "uint16", Uint32: "uint32", Uint64: "uint64",
	Float32: "float32", Float64: "float64", Decimal: "decimal",
	Date: "date", Time: "time", TimeTZ: "timetz", Timestamp: "timestamp", TimestampTZ: "timestamptz",
	TimestampS: "timestamp_s", TimestampMS: "timestamp_ms", TimestampNS: "timestamp_ns",
	Interval: "interval", Text: "varchar", Blob: "blob", JSON: "json", UUID: "uuid",
	List: "list", Struct: "struct", Map: "map",
}

// String returns the type's name in the catalog, such as decimal(9,2),
// list<int32> or struct<a: int64, "b c": varchar>.
func (t Type) String() string {
	if t.Kind == Decimal {
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	}
	if !t.Nested() {
		return kindNames[t.Kind]
	}
	parts := make([]string, len(t.Fields))
	for i, f := range t.Fields {
		parts[i] = f.Type.String()
		if t.Kind == Struct {
			parts[i] = fieldName(f.Name) + ": " + parts[i]
		}
	}
	return kindNames[t.Kind] + "<" + strings.Join(parts, ", ") + ">"
}

func fieldName(name string) string {
	if name == "" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz_") != "" {
		return strconv.Quote(name)
	}
	return name
}

// ParseType reads what Type.String writes.
func ParseType(name string) (Type, error) {
	var p typeParser
	p.Init(strings.NewReader(name))
	p.Mode = scanner.ScanIdents | scanner.ScanInts | scanner.ScanStrings
	p.Error = func(*scanner.Scanner, string) { p.failed = true }
	p.advance()
	t := p.parse(0)
	if p.failed || p.token != scanner.EOF {
		return Type{}, pgerr.New(pgerr.UndefinedObject, "type %q does not exist", name).
			WithHint("The types are boolean, int8 to int64, uint8 to uint64, float32, float64, decimal(p,s), " +
				"date, time, timetz, timestamp, timestamptz, timestamp_s, timestamp_ms, timestamp_ns, interval, " +
				"varchar, blob, json, uuid, list<t>, map<k, v> and struct<name: t, ...>.")
	}
	return t, nil
}

// MaxTypeDepth is how deeply types may nest.
const MaxTypeDepth = 64

type typeParser struct {
	scanner.Scanner
	token  rune
	failed bool
}

func (p *typeParser) advance() { p.token = p.Scan() }

func (p *typeParser) accept(token rune) bool {
	if p.token != token {
		return false
	}
	p.advance()
	return true
}

func (p *typeParser) expect(token rune) string {
	text := p.TokenText()
	p.failed = !p.accept(token) || p.failed
	return text
}

func (p *typeParser) parse(depth int) Type {
	kind := slices.Index(kindNames[:], strings.ToLower(p.expect(scanner.Ident)))
	if kind <= int(Null) || depth > MaxTypeDepth {
		p.failed = true
		return Type{}
	}
	t := Type{Kind: Kind(kind)}
	switch {
	case t.Kind == Decimal:
		p.expect('(')
		t.Precision = p.digits()
		p.expect(',')
		t.Scale = p.digits()
		p.expect(')')
		p.failed = p.failed || t.Precision == 0 || t.Scale > t.Precision
	case t.Nested():
		p.expect('<')
		for more := true; more && !p.failed; more = p.accept(',') {
			var f Field
			if t.Kind == Struct {
				f.Name = p.name()
			}
			f.Type = p.parse(depth + 1)
			t.Fields = append(t.Fields, f)
		}
		p.expect('>')
		p.failed = p.failed || t.Kind == List && len(t.Fields) != 1 || t.Kind == Map && len(t.Fields) != 2
	}
	return t
}

func (p *typeParser) digits() uint8 {
	n, err := strconv.ParseUint(p.expect(scanner.Int), 10, 8)
	p.failed = p.failed || err != nil || n > MaxPrecision
	return uint8(n)
}

func (p *typeParser) name() string {
	defer p.expect(':')
	if p.token != scanner.String {
		return p.expect(scanner.Ident)
	}
	name, err := strconv.Unquote(p.expect(scanner.String))
	p.failed = p.failed || err != nil
	return name
}
