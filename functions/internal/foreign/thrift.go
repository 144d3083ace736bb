package foreign

import (
	"errors"

	"github.com/parquet-go/parquet-go/encoding/thrift"
)

// decode reads one of the format's structs from the start of some bytes, and returns its length.
func decode(encoded []byte, into any) (int, error) {
	reader, ok := new(thrift.CompactProtocol).NewReaderFromBytes(encoded).(skippingReader)
	if !ok {
		return 0, errors.New("the decoder cannot skip fields")
	}
	err := thrift.NewDecoder(&boundedReader{skippingReader: reader}).Decode(into)
	return reader.BytesRead(), err
}

// skippingReader is what the decoder needs in order to pass over a field.
type skippingReader interface {
	thrift.BytesReader
	Discard(n int) (int, error)
}

// boundedReader keeps a damaged footer from asking the decoder for more memory
// or stack than a real one needs.
type boundedReader struct {
	skippingReader
	// open counts the structs that have been announced and have not ended.
	open int
}

const maxOpenStructs = 200_000

var errFooterShape = errors.New("it is nested or repeated beyond reason")

func (r *boundedReader) ReadField() (thrift.Field, error) {
	field, err := r.skippingReader.ReadField()
	switch field.Type {
	case thrift.STOP:
		r.open--
	case thrift.STRUCT:
		r.open++
	case thrift.SET, thrift.MAP:
		return field, errFooterShape
	}
	if r.open > maxOpenStructs {
		return field, errFooterShape
	}
	return field, err
}

func (r *boundedReader) ReadList() (thrift.List, error) {
	list, err := r.skippingReader.ReadList()
	if list.Size > maxOpenStructs || list.Type == thrift.LIST || list.Type == thrift.SET || list.Type == thrift.MAP {
		return list, errFooterShape
	}
	if list.Type == thrift.STRUCT {
		r.open += int(list.Size)
	}
	return list, err
}
