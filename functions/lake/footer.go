package lake

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// footer is the little that is taken from a Parquet file's footer. Its bounds
// are not, as they may be missing, cut short or in the wrong order.
type footer struct {
	rows int64
	// schema is equal for files whose schemas are.
	schema string
	// sizes has the compressed bytes of each top-level column.
	sizes map[string]int64
	// quirk is as in catalog.Layout, if the file is foreign.
	quirk string
	// millis says that it has timestamps in milliseconds. Iceberg's Java library takes
	// their bounds for microseconds, and so passes over rows without a word.
	millis bool
}

// fileMetaData leaves out most of the format's fields, so that they are skipped.
type fileMetaData struct {
	Schema    []format.SchemaElement `thrift:"2,required"`
	Rows      int64                  `thrift:"3,required"`
	RowGroups []struct {
		Columns []struct {
			MetaData struct {
				Path  []string                `thrift:"3,required"`
				Codec format.CompressionCodec `thrift:"4,optional"`
				Size  int64                   `thrift:"7,required"`
			} `thrift:"3,optional"`
		} `thrift:"1,required"`
	} `thrift:"4,required"`
}

const (
	parquetMagic   = "PAR1"
	maxFooterBytes = 256 << 20
)

func readFooter(file io.ReaderAt, size int64) (footer, error) {
	head, tail := make([]byte, len(parquetMagic)), make([]byte, 4+len(parquetMagic))
	if _, err := file.ReadAt(head, 0); err != nil || string(head) != parquetMagic {
		return footer{}, errors.New("it is not a Parquet file")
	}
	end := size - int64(len(tail))
	if _, err := file.ReadAt(tail, end); err != nil || string(tail[4:]) != parquetMagic {
		return footer{}, errors.New("it is cut short: it begins as a Parquet file, but has no footer")
	}
	length := int64(binary.LittleEndian.Uint32(tail))
	if length > end || length > maxFooterBytes {
		return footer{}, errors.New("its Parquet footer is damaged: the length is wrong")
	}
	encoded := make([]byte, length)
	if _, err := file.ReadAt(encoded, end-length); err != nil {
		return footer{}, err
	}
	f, err := decodeFooter(encoded)
	if err != nil {
		return footer{}, fmt.Errorf("its Parquet footer is damaged: %w", err)
	}
	return f, nil
}

func decodeFooter(encoded []byte) (footer, error) {
	var protocol thrift.CompactProtocol
	var meta fileMetaData
	reader, ok := protocol.NewReaderFromBytes(encoded).(skippingReader)
	if !ok {
		return footer{}, errors.New("the decoder cannot skip fields")
	}
	if err := thrift.NewDecoder(&boundedReader{skippingReader: reader}).Decode(&meta); err != nil {
		return footer{}, err
	}
	schema, err := thrift.Marshal(&protocol, meta.Schema)
	f := footer{rows: meta.Rows, schema: string(schema), sizes: map[string]int64{}}
	for _, element := range meta.Schema[min(1, len(meta.Schema)):] {
		f.quirk = cmp.Or(f.quirk, quirkOf(element))
		f.millis = f.millis || inMillis(element)
	}
	for _, group := range meta.RowGroups {
		for _, chunk := range group.Columns {
			f.quirk = cmp.Or(f.quirk, codecQuirk(strings.ToLower(chunk.MetaData.Codec.String())))
			if path := chunk.MetaData.Path; len(path) > 0 {
				f.sizes[path[0]] += chunk.MetaData.Size
			}
		}
	}
	return f, err
}

// codecQuirk names a compression that not every engine has.
func codecQuirk(codec string) string {
	if codec == "lz4_raw" || codec == "brotli" {
		return codec + " compression, which Trino cannot read"
	}
	return ""
}

func inMillis(element format.SchemaElement) bool {
	if timestamp, ok := element.LogicalType.Value.(*format.TimestampType); ok {
		_, millis := timestamp.Unit.Value.(*format.MilliSeconds)
		return millis
	}
	converted, annotated := element.ConvertedType.Get()
	return annotated && converted == deprecated.TimestampMillis
}

// quirkOf names what Dredge's own files never have, and the type that it is read as does not show.
func quirkOf(element format.SchemaElement) string {
	physical, _ := element.Type.Get()
	converted, annotated := element.ConvertedType.Get()
	_, isUUID := element.LogicalType.Value.(*format.UUIDType)
	_, isDecimal := element.LogicalType.Value.(*format.DecimalType)
	_, isTime := element.LogicalType.Value.(*format.TimeType)
	switch {
	case element.FieldID != 0:
		return "field ids from another writer"
	case physical == format.Int96:
		return "INT96 timestamps"
	case physical == format.FixedLenByteArray && !isUUID && !isDecimal && (!annotated || converted != deprecated.Decimal):
		return "values of a fixed length"
	case annotated && converted == deprecated.Json:
		return "JSON from another writer"
	case isTime && physical == format.Int32, annotated && converted == deprecated.TimeMillis:
		return "times in milliseconds"
	}
	return ""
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
