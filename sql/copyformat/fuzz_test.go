package copyformat_test

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/copyformat"
)

// FuzzLoad checks that COPY's input becomes sound Parquet or an error with a
// SQLSTATE, and the same one however the input is cut into messages.
func FuzzLoad(f *testing.F) {
	const binary = "PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	for _, seed := range [][3]string{
		{"", "int32;varchar", "1\ta\\tb\\x41\\101\n\\N\t\n\\.\n"},
		{"delimiter=|;null=-;encoding=latin1", "boolean;blob;varchar", "t|\\\\x41|\xe9\r\nno|-|\\\n\r\n"},
		{"format=csv;header=match", "decimal(9,2);varchar", "c0,c1\n1.255e1,\"a\"\"\nb\"\n,\"\"\n"},
		{"format=csv;quote=';escape=\\;header=true", "float64;uuid;json", "\ufeffh\r-Infinity,a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11,'{\"a\\'\":[1]}'\r"},
		{"format=csv", "date;time;timestamptz;interval", "2024-02-29,13:04:05.25,2024-03-10T06:30:00+05:30,1 year 2 days 04:05:06\n0044-03-15 BC,24:00,infinity,P1D\n"},
		{"", "timestamp_ns;timetz;decimal(38,10);uint64", "2024-01-01 00:00:00.123456789\t01:02:03-04\t-1e20\t18446744073709551615\n"},
		{"", "list<int16>;list<varchar>;struct<a: int32>", "{1,NULL}\t[0:1]={\"a b\",c}\t{\"a\":1}\n"},
		{"format=binary", "int32;varchar", binary + "\x00\x02\x00\x00\x00\x04\x00\x00\x00\x07\xff\xff\xff\xff\xff\xff"},
		{"format=binary", "decimal(9,2)", binary + "\x00\x01\x00\x00\x00\x0c\x00\x02\x00\x00\x40\x00\x00\x02\x00\x0c\x13\x88"},
		{"format=binary", "timestamp", binary + "\x00\x01\x00\x00\x00\x08\x00\x02\xb0\xd5\xd4\xe9\x40\x00"},
		{"format=binary", "list<boolean>", binary + "\x00\x01\x00\x00\x00\x19\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\x10\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00\x01\x01"},
	} {
		load := newLoad(seed[0], seed[1])
		if load == nil {
			f.Fatalf("%q is not a load", seed)
		}
		if err := load.Spool(f.Context(), strings.NewReader(seed[2]), io.Discard); err != nil {
			f.Fatalf("%q: %v", seed, err)
		}
		f.Add(seed[0], seed[1], seed[2])
	}
	f.Fuzz(func(t *testing.T, options, types, input string) {
		load := newLoad(options, types)
		if load == nil {
			return
		}
		var whole, trickled bytes.Buffer
		err := load.Spool(t.Context(), strings.NewReader(input), &whole)
		if pgerr.Is(err, pgerr.InternalError) {
			t.Fatalf("a refusal has no SQLSTATE: %v", err)
		}
		again := load.Spool(t.Context(), iotest.OneByteReader(strings.NewReader(input)), &trickled)
		if (err == nil) != (again == nil) || err == nil && !bytes.Equal(whole.Bytes(), trickled.Bytes()) {
			t.Fatalf("read at once it gives %d bytes (%v), and byte by byte %d (%v)", whole.Len(), err, trickled.Len(), again)
		}
		if err == nil {
			if _, err := parquet.OpenFile(bytes.NewReader(whole.Bytes()), int64(whole.Len())); err != nil {
				t.Fatal(err)
			}
		}
	})
}

// newLoad takes lists with ";" between their items. It returns nil if COPY would refuse them.
func newLoad(options, types string) *copyformat.Load {
	load := &copyformat.Load{Table: "t", Zone: time.UTC, Notify: func(*pgerr.Error) {}}
	for i, name := range strings.Split(types, ";") {
		t, err := pgdata.ParseType(name)
		if err != nil {
			return nil
		}
		load.Columns = append(load.Columns, pgdata.Column{Name: fmt.Sprint("c", i), Type: t})
	}
	var list []copyformat.Option
	for option := range strings.SplitSeq(options, ";") {
		if name, value, ok := strings.Cut(option, "="); ok {
			list = append(list, copyformat.Option{Name: name, Value: &value})
		}
	}
	var err error
	load.Options, err = copyformat.NewOptions(copyformat.From, list)
	if err != nil || load.Options.Format == copyformat.Parquet || load.Options.CheckColumns(load.Columns) != nil {
		return nil
	}
	return load
}
