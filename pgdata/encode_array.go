package pgdata

import (
	"bytes"
	"time"
)

// span returns the rows of a list's or map's children that belong to a row.
func span(v *Vector, row int) (from, to int) {
	r := Values[Range](v)[row]
	return int(r.Offset), int(r.Offset + r.Length)
}

func textArrayEncoder(elem Type, zone *time.Location) Encoder {
	encode := textEncoder(elem, zone)
	return func(dst []byte, v *Vector, row int) []byte {
		items := &v.Children[0]
		from, to := span(v, row)
		dst = append(dst, '{')
		for i := from; i < to; i++ {
			if i > from {
				dst = append(dst, ',')
			}
			if items.IsNull(i) {
				dst = append(dst, "NULL"...)
			} else {
				dst = quoteItem(encode(dst, items, i), len(dst))
			}
		}
		return append(dst, '}')
	}
}

// quoteItem quotes the array element dst[start:], if it needs that.
func quoteItem(dst []byte, start int) []byte {
	item := dst[start:]
	if len(item) > 0 && !bytes.ContainsAny(item, `{},"\`+whitespace) && !bytes.EqualFold(item, []byte("NULL")) {
		return dst
	}
	dst = append(dst, '"')
	for _, c := range item {
		if c == '"' || c == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, c)
	}
	dst = append(dst, '"')
	return append(dst[:start], dst[start+len(item):]...)
}

func binaryArrayEncoder(elem Type, zone *time.Location) Encoder {
	encode, oid := binaryEncoder(elem, zone), int64(elem.OID())
	return func(dst []byte, v *Vector, row int) []byte {
		items := &v.Children[0]
		from, to := span(v, row)
		if from == to {
			return appendInt32(appendInt64(dst, 0), oid) // no dimensions and no NULLs
		}
		dst = appendInt32(appendInt32(dst, 1), 0)
		hasNull := len(dst) - 1
		dst = appendInt32(appendInt32(appendInt32(dst, oid), int64(to-from)), 1)
		for i := from; i < to; i++ {
			if items.IsNull(i) {
				dst[hasNull] = 1
			}
			dst = encode.AppendSized(dst, items, i)
		}
		return dst
	}
}
