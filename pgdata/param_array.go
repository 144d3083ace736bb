package pgdata

import (
	"fmt"
	"math"

	"github.com/dredge/dredge/pgerr"
)

// maxArrayText bounds the text of a binary array, in which ten bytes of
// numeric can stand for 131,072 digits.
const maxArrayText = 256 << 20

// arrayDecoder turns a binary array into its text form.
type arrayDecoder struct {
	elem       Builtin
	oid        OID // which for an enum is not that of elem
	rest, text []byte
}

func decodeArray(elem Type, data []byte) ([]byte, error) {
	d := arrayDecoder{elem: elem.Builtin(), oid: elem.OID(), rest: data}
	lengths, err := d.header()
	switch {
	case err != nil:
		return nil, err
	case lengths == nil:
		d.text = []byte("{}")
	default:
		if err := d.dimension(lengths); err != nil {
			return nil, err
		}
	}
	if len(d.rest) > 0 {
		return nil, d.bad("There are bytes after the last element.")
	}
	return d.text, nil
}

func (d *arrayDecoder) bad(detail string, args ...any) error {
	return badBinary(d.elem.SQLName+"[]", detail, args...)
}

func (d *arrayDecoder) take(size int) ([]byte, error) {
	if size < 0 || size > len(d.rest) {
		return nil, d.bad("The value is cut short.")
	}
	taken := d.rest[:size]
	d.rest = d.rest[size:]
	return taken, nil
}

// header returns the length of each dimension, or nil if there is no element.
// It writes the dimensions if any is not numbered from 1.
func (d *arrayDecoder) header() ([]int, error) {
	head, err := d.take(12)
	if err != nil {
		return nil, err
	}
	count, flags, oid := int(readInt32(head)), readInt32(head[4:]), OID(readInt32(head[8:]))
	if count < 0 || count > maxDimensions || flags&^1 != 0 {
		return nil, d.bad("The flags or the number of dimensions are not valid.")
	}
	if oid != d.oid {
		return nil, d.bad("The elements are of type %d instead of %d.", oid, d.oid)
	}
	var lengths []int
	var prefix []byte
	empty, shifted := false, false
	for range count {
		bounds, err := d.take(8)
		if err != nil {
			return nil, err
		}
		length, lower := int(readInt32(bounds)), int(readInt32(bounds[4:]))
		if length < 0 || lower+length-1 > math.MaxInt32 {
			return nil, d.bad("The dimensions are not valid.")
		}
		empty, shifted = empty || length == 0, shifted || lower != 1
		lengths, prefix = append(lengths, length), fmt.Appendf(prefix, "[%d:%d]", lower, lower+length-1)
	}
	if empty {
		return nil, nil
	}
	if shifted {
		d.text = append(append(d.text, prefix...), '=')
	}
	return lengths, nil
}

func (d *arrayDecoder) dimension(lengths []int) error {
	if len(lengths) == 0 {
		return d.item()
	}
	d.text = append(d.text, '{')
	for i := range lengths[0] {
		if i > 0 {
			d.text = append(d.text, ',')
		}
		if err := d.dimension(lengths[1:]); err != nil {
			return err
		}
	}
	d.text = append(d.text, '}')
	return nil
}

func (d *arrayDecoder) item() error {
	size, err := d.take(4)
	if err != nil {
		return err
	}
	if readInt32(size) == -1 {
		d.text = append(d.text, "NULL"...)
		return nil
	}
	data, err := d.take(int(readInt32(size)))
	if err != nil {
		return err
	}
	text, err := decodeValue(d.text, d.elem, data)
	if err != nil {
		return err
	}
	if d.text = quoteItem(text, len(d.text)); len(d.text) > maxArrayText {
		return pgerr.New(pgerr.ProgramLimitExceeded, "array is longer than %d bytes as text", maxArrayText)
	}
	return nil
}
