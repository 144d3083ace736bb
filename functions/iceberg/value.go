package iceberg

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"strconv"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"

	"github.com/dredge/dredge/pgdata"
)

// bound returns a value of catalog.Described in Iceberg's binary form for single
// values. The sign says which zero a float stands for: -1 in a lower bound, else 1.
func bound(t pgdata.Type, text string, sign float64) ([]byte, error) {
	switch name := primitive(t); name {
	case "string":
		return []byte(text), nil
	case "binary":
		return hex.DecodeString(text)
	case "uuid":
		id, err := uuid.Parse(text)
		return id[:], err
	case "boolean":
		if text == "true" {
			return []byte{1}, nil
		}
		return []byte{0}, nil
	case "float", "double":
		x, err := strconv.ParseFloat(text, 64)
		if x == 0 {
			x = math.Copysign(0, sign)
		}
		if name == "float" {
			narrow, err := strconv.ParseFloat(text, 32) // rounding twice could differ
			return binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(math.Copysign(narrow, x)))), err
		}
		return binary.LittleEndian.AppendUint64(nil, math.Float64bits(x)), err
	case "int", "date":
		n, err := strconv.ParseInt(text, 10, 32)
		return binary.LittleEndian.AppendUint32(nil, uint32(n)), err
	case "long", "time", "timestamp", "timestamptz":
		n, err := strconv.ParseInt(text, 10, 64)
		return binary.LittleEndian.AppendUint64(nil, uint64(n)), err
	}
	n, err := unscaled(t, text)
	return twosComplement(n, signedBytes(n)), err
}

func unscaled(t pgdata.Type, text string) (*big.Int, error) {
	d, err := decimal.NewFromString(text)
	return d.Shift(int32(t.Scale)).BigInt(), err
}

// signedBytes returns the fewest bytes that hold a number and its sign.
func signedBytes(n *big.Int) int {
	if n.Sign() < 0 {
		n = new(big.Int).Not(n)
	}
	return n.BitLen()/8 + 1
}

func twosComplement(n *big.Int, size int) []byte {
	modulus := new(big.Int).Lsh(big.NewInt(1), uint(8*size))
	return new(big.Int).Mod(n, modulus).FillBytes(make([]byte, size))
}

// decimalBytes returns the size that holds every value of a decimal type.
func decimalBytes(t pgdata.Type) int {
	return signedBytes(decimal.New(1, int32(t.Precision)).Sub(decimal.New(1, 0)).BigInt())
}

// avroType returns the Avro type of a partition's values.
func (p partitionField) avroType() string {
	switch t, name := p.valueType, primitive(p.valueType); name {
	case "boolean", "int", "long", "string":
		return `"` + name + `"`
	case "binary":
		return `"bytes"`
	case "date":
		return `{"type":"int","logicalType":"date"}`
	case "time":
		return `{"type":"long","logicalType":"time-micros"}`
	case "timestamp", "timestamptz":
		return fmt.Sprintf(`{"type":"long","logicalType":"timestamp-micros","adjust-to-utc":%t}`, name == "timestamptz")
	default:
		return fmt.Sprintf(`{"type":"fixed","name":"decimal_%d","size":%d,"logicalType":"decimal","precision":%d,"scale":%d}`,
			p.FieldID, decimalBytes(t), t.Precision, t.Scale)
	}
}

// writeValue writes a value of catalog.Described as avroType says.
func (p partitionField) writeValue(w *avro, text string) error {
	switch t := p.valueType; t.Kind {
	case pgdata.Bool:
		value, err := bound(t, text, 1)
		w.fixed(value...)
		return err
	case pgdata.Text, pgdata.Blob:
		value, err := bound(t, text, 1)
		w.bytes(value)
		return err
	case pgdata.Decimal:
		n, err := unscaled(t, text)
		w.fixed(twosComplement(n, decimalBytes(t))...)
		return err
	}
	n, err := strconv.ParseInt(text, 10, 64)
	w.long(n)
	return err
}
