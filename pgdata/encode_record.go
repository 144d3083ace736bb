package pgdata

import (
	"bytes"
	"time"
)

// A Struct that is declared as OIDRecord has fields without names of their own, as ROW(1, 2)
// has. It travels as PostgreSQL's record, and a list of them as an array. Any other travels as json.
const (
	OIDRecord      OID = 2249
	oidRecordArray OID = 2287
)

func (t Type) isRecord() bool { return t.Kind == Struct && t.Declared == OIDRecord }

func (t Type) isRecordArray() bool { return t.Kind == List && t.Elem().isRecord() }

func recordEncoder(t Type, format Format, zone *time.Location) Encoder {
	encoders := make([]Encoder, len(t.Fields))
	for i, f := range t.Fields {
		encoders[i] = NewEncoder(f.Type, format, zone)
	}
	if format == BinaryFormat {
		return func(dst []byte, v *Vector, row int) []byte {
			dst = appendInt32(dst, int64(len(encoders)))
			for i, encode := range encoders {
				dst = encode.AppendSized(appendInt32(dst, int64(t.Fields[i].Type.OID())), &v.Children[i], row)
			}
			return dst
		}
	}
	return func(dst []byte, v *Vector, row int) []byte {
		dst = append(dst, '(')
		for i, encode := range encoders {
			if i > 0 {
				dst = append(dst, ',')
			}
			if !v.Children[i].IsNull(row) {
				dst = quoteField(encode(dst, &v.Children[i], row), len(dst))
			}
		}
		return append(dst, ')')
	}
}

// quoteField quotes the field of a record dst[start:], if it needs that.
func quoteField(dst []byte, start int) []byte {
	field := dst[start:]
	if len(field) > 0 && !bytes.ContainsAny(field, `(),"\`+whitespace) {
		return dst
	}
	field = bytes.ReplaceAll(bytes.ReplaceAll(field, []byte(`\`), []byte(`\\`)), []byte(`"`), []byte(`""`))
	return append(append(append(dst[:start], '"'), field...), '"')
}
