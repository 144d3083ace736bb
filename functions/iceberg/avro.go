package iceberg

import (
	"bytes"
	"compress/flate"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
)

// avro is data in Avro's binary encoding, in which a record is just its fields.
type avro []byte

// long also writes an int, and the branch of a union.
func (a *avro) long(n int64) { *a = binary.AppendVarint(*a, n) }

func (a *avro) fixed(value ...byte) { *a = append(*a, value...) }

// bytes also writes a string.
func (a *avro) bytes(value []byte) {
	a.long(int64(len(value)))
	a.fixed(value...)
}

// container returns an Avro file that holds some records in one block.
func container(header map[string]string, count int, records avro) ([]byte, error) {
	header["avro.codec"] = "deflate"
	file, sync := avro("Obj\x01"), []byte(rand.Text()[:16])
	file.long(int64(len(header)))
	for _, key := range slices.Sorted(maps.Keys(header)) {
		file.bytes([]byte(key))
		file.bytes([]byte(header[key]))
	}
	file.long(0)
	if file.fixed(sync...); count == 0 {
		return file, nil
	}
	var block bytes.Buffer
	deflater, err := flate.NewWriter(&block, flate.DefaultCompression)
	if err != nil {
		return nil, err
	}
	_, err = deflater.Write(records)
	if err := errors.Join(err, deflater.Close()); err != nil {
		return nil, err
	}
	file.long(int64(count))
	file.bytes(block.Bytes())
	file.fixed(sync...)
	return file, nil
}
