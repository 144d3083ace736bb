package pgdata

import (
	"strconv"
	"strings"
	"time"
)

// jsonEncoder writes values as PostgreSQL's to_json does. Unlike other
// encoders it takes NULLs too.
func jsonEncoder(t Type, zone *time.Location) Encoder {
	encode := jsonValueEncoder(t, zone)
	return func(dst []byte, v *Vector, row int) []byte {
		if v.IsNull(row) {
			return append(dst, "null"...)
		}
		return encode(dst, v, row)
	}
}

func jsonValueEncoder(t Type, zone *time.Location) Encoder {
	switch t.Kind {
	case List:
		item := jsonEncoder(t.Elem(), zone)
		return jsonSequence('[', ']', func(dst []byte, v *Vector, i int) []byte { return item(dst, &v.Children[0], i) })
	case Map:
		key, value := jsonString(textEncoder(t.Fields[0].Type, zone)), jsonEncoder(t.Fields[1].Type, zone)
		return jsonSequence('{', '}', func(dst []byte, v *Vector, i int) []byte {
			return value(append(key(dst, &v.Children[0], i), ':'), &v.Children[1], i)
		})
	case Struct:
		return jsonStruct(t.Fields, zone)
	case Bool:
		return encoderOf(strconv.AppendBool)
	case Timestamp, TimestampTZ, TimestampS, TimestampMS, TimestampNS:
		style := timestampStyleOf(t.Kind, zone)
		style.json = true
		return jsonString(encoderOf(style.append))
	}
	text := textEncoder(t, zone)
	switch {
	case t.Kind.Integer() || t.Kind == Decimal || t.Kind == JSON:
		return text
	case t.Kind.Float():
		return func(dst []byte, v *Vector, row int) []byte {
			start := len(dst)
			if dst = text(dst, v, row); isDigit(dst[len(dst)-1]) {
				return dst
			}
			return quoteJSON(dst, start) // JSON has no number for NaN or Infinity
		}
	}
	return jsonString(text)
}

// jsonSequence writes a list or map, calling entry for each row of its children.
func jsonSequence(opening, closing byte, entry Encoder) Encoder {
	return func(dst []byte, v *Vector, row int) []byte {
		from, to := span(v, row)
		dst = append(dst, opening)
		for i := from; i < to; i++ {
			if i > from {
				dst = append(dst, ',')
			}
			dst = entry(dst, v, i)
		}
		return append(dst, closing)
	}
}

func jsonStruct(fields []Field, zone *time.Location) Encoder {
	keys, values := make([][]byte, len(fields)), make([]Encoder, len(fields))
	for i, f := range fields {
		name := f.Name
		if name == "" {
			name = "f" + strconv.Itoa(i+1) // as PostgreSQL names the members of ROW(…)
		}
		keys[i], values[i] = append(quoteJSON([]byte(name), 0), ':'), jsonEncoder(f.Type, zone)
	}
	return func(dst []byte, v *Vector, row int) []byte {
		dst = append(dst, '{')
		for i, value := range values {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = value(append(dst, keys[i]...), &v.Children[i], row)
		}
		return append(dst, '}')
	}
}

func jsonString(text Encoder) Encoder {
	return func(dst []byte, v *Vector, row int) []byte { return quoteJSON(text(dst, v, row), len(dst)) }
}

// quoteJSON turns dst[start:] into a JSON string.
func quoteJSON(dst []byte, start int) []byte {
	const escaped, letters, hexDigits = "\"\\\b\f\n\r\t", `"\bfnrt`, "0123456789abcdef"
	text := dst[start:]
	dst = append(dst, '"')
	for _, c := range text {
		if c >= ' ' && c != '"' && c != '\\' {
			dst = append(dst, c)
		} else if i := strings.IndexByte(escaped, c); i >= 0 {
			dst = append(dst, '\\', letters[i])
		} else {
			dst = append(dst, '\\', 'u', '0', '0', hexDigits[c>>4], hexDigits[c&15])
		}
	}
	dst = append(dst, '"')
	return append(dst[:start], dst[start+len(text):]...)
}
