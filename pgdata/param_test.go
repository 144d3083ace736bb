package pgdata

import (
	"math"
	"strings"
	"testing"

	"github.com/dredge/dredge/pgerr"
)

func words(values ...int64) (data []byte) {
	for _, n := range values {
		data = appendInt32(data, n)
	}
	return data
}

func TestBinaryParams(t *testing.T) {
	ints := ListOf(Int32.Type())
	for _, c := range []struct {
		t    Type
		data []byte
		want string // the text, or a SQLSTATE
	}{
		{ints, words(2, 1, 23, 2, 0, 1, 1, 4, 7, -1), "[0:1][1:1]={{7},{NULL}}"},
		{ints, words(1, 0, 23, 0, 1), "{}"},
		{ints, words(1, 0, 23, math.MaxInt32, 1), "22P03"},
		{ints, words(1, 0, 20, 1, 1, 4, 7), "22P03"},
		{ints, words(1, 0, 23, 1, 1, -2), "22P03"},
		{ints, words(7, 0, 23), "22P03"},
		{ints, words(0, 0, 23, 0), "22P03"},
		{Int64.Type(), words(1), "22P03"},
		{Numeric(), words(0, numericNaN<<16), "NaN"},
		{Numeric(), []byte{0, 1, 0, 0, 0, 0, 0, 0, 0x27, 0x10}, "22P03"},
		{Numeric(), words(1<<16, 0), "22P03"},
		{Date.Type(), words(math.MaxInt32 - 1), "22008"},
		{Time.Type(), words(-1, -1), "22008"},
		{Timestamp.Type(), words(math.MinInt32, 1), "22008"},
		{Type{Kind: JSON, Declared: OIDJSONB}, []byte("{}"), "22P03"},
		{Text.Type(), []byte("\uFFFD\xff"), "22021"},
		{Text.Type(), []byte("a\x00"), "22021"},
	} {
		got, err := ParamText(c.t, Param{BinaryFormat, c.data})
		if err != nil {
			got = string(pgerr.From(err).Code)
		}
		if got != c.want {
			t.Errorf("%s from %x: got %s, want %s", c.t, c.data, got, c.want)
		}
	}
}

func TestParseArray(t *testing.T) {
	for text, want := range map[string]Array{
		" { } ":                      {},
		`{ a b ,nUll,\NULL, "" ,\ }`: {{Text: "a b"}, {Null: true}, {Text: "NULL"}, {}, {Text: " "}},
		`[0:1][1] = {{1},{"}"}}`:     {{Array: Array{{Text: "1"}}}, {Array: Array{{Text: "}"}}}},
	} {
		if got, err := ParseArray(text); err != nil || !same(got, want) {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{
		"", "1", "{", "{1", "{1,}", "{,1}", "{1}x", `{"a}`, `{"a"b}`, `{a"b"}`, `{a\`, "{1,{2}}", "{{1},2}", "{{1},{2,3}}",
		"[1:2]={1}", "[2:1]={}", "[1]{1}", "[x]={1}", "{{{{{{{1}}}}}}}", strings.Repeat("{", 1e6),
	} {
		if _, err := ParseArray(text); !pgerr.Is(err, pgerr.InvalidTextRepresentation) {
			t.Errorf("%.20s: got %v", text, err)
		}
	}
}

func TestParseBytea(t *testing.T) {
	for text, want := range map[string]string{
		`\x4a 4B`: "JK", `a\\\000\377`: "a\\\x00\xff", "": "",
		`\x4`: "22023", `\x4 1`: "22023", `\xzz`: "22023", `\400`: "22P02", `\12`: "22P02", `a\`: "22P02",
	} {
		got, err := ParseBytea(text)
		if err != nil {
			got = []byte(pgerr.From(err).Code)
		}
		if string(got) != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
