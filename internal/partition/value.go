package partition

import (
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
	"github.com/shopspring/decimal"

	"github.com/dredge/dredge/pgdata"
)

// TypeOf returns Iceberg's type for one without parts, or nil if it has none.
func TypeOf(t pgdata.Type) iceberg.Type {
	switch t.Kind {
	case pgdata.Bool:
		return iceberg.BooleanType{}
	case pgdata.Int8, pgdata.Int16, pgdata.Int32:
		return iceberg.Int32Type{}
	case pgdata.Int64:
		return iceberg.Int64Type{}
	case pgdata.Float32:
		return iceberg.Float32Type{}
	case pgdata.Float64:
		return iceberg.Float64Type{}
	case pgdata.Decimal:
		return iceberg.DecimalTypeOf(int(t.Precision), int(t.Scale))
	case pgdata.Date:
		return iceberg.DateType{}
	case pgdata.Time:
		return iceberg.TimeType{}
	case pgdata.Timestamp, pgdata.TimestampS, pgdata.TimestampMS:
		return iceberg.TimestampType{}
	case pgdata.TimestampTZ:
		return iceberg.TimestampTzType{}
	case pgdata.TimestampNS:
		return iceberg.TimestampNsType{}
	case pgdata.Text, pgdata.JSON:
		return iceberg.StringType{}
	case pgdata.Blob:
		return iceberg.BinaryType{}
	case pgdata.UUID:
		return iceberg.UUIDType{}
	}
	return nil
}

// widest returns the type in which a column's values are transformed. Iceberg lets
// a column widen to it, and gives it the same partitions.
func widest(t pgdata.Type) iceberg.Type {
	switch t.Kind {
	case pgdata.Int8, pgdata.Int16, pgdata.Int32:
		t.Kind = pgdata.Int64
	case pgdata.Decimal:
		t.Precision = pgdata.MaxPrecision
	}
	return TypeOf(t)
}

// Literal reads a value in its counted form: dates and times count days,
// microseconds or nanoseconds since 1970, and bytes are hexadecimal.
func Literal(t iceberg.Type, text string) (iceberg.Literal, error) {
	switch t := t.(type) {
	case iceberg.StringType:
		return iceberg.StringLiteral(text), nil
	case iceberg.BinaryType:
		value, err := hex.DecodeString(text)
		return iceberg.BinaryLiteral(value), err
	case iceberg.UUIDType:
		value, err := uuid.Parse(text)
		return iceberg.UUIDLiteral(value), err
	case iceberg.BooleanType:
		return iceberg.BoolLiteral(text == "true"), nil
	case iceberg.Float32Type:
		value, err := strconv.ParseFloat(text, 32)
		return iceberg.Float32Literal(value), err
	case iceberg.Float64Type:
		value, err := strconv.ParseFloat(text, 64)
		return iceberg.Float64Literal(value), err
	case iceberg.DecimalType:
		return decimalLiteral(t, text)
	case iceberg.Int32Type:
		value, err := strconv.ParseInt(text, 10, 32)
		return iceberg.Int32Literal(value), err
	case iceberg.DateType:
		value, err := strconv.ParseInt(text, 10, 32)
		return iceberg.DateLiteral(value), err
	}
	value, err := strconv.ParseInt(text, 10, 64)
	switch t.(type) {
	case iceberg.TimeType:
		return iceberg.TimeLiteral(value), err
	case iceberg.TimestampType, iceberg.TimestampTzType:
		return iceberg.TimestampLiteral(value), err
	case iceberg.TimestampNsType:
		return iceberg.TimestampNsLiteral(value), err
	}
	return iceberg.Int64Literal(value), err
}

func decimalLiteral(t iceberg.DecimalType, text string) (iceberg.Literal, error) {
	value, err := decimal.NewFromString(text)
	if err != nil {
		return nil, err
	}
	unscaled := decimal128.FromBigInt(value.Shift(int32(t.Scale())).BigInt())
	if !unscaled.FitsInPrecision(int32(t.Precision())) {
		return nil, fmt.Errorf("%s is out of range for %s", text, t)
	}
	return iceberg.DecimalLiteral{Val: unscaled, Scale: t.Scale()}, nil
}

// Evaluator applies transforms for one goroutine. It keeps the last transform and
// type, which do not change from row to row. Its zero value is ready.
type Evaluator struct {
	transformName, typeName string

	transform iceberg.Transform
	source    iceberg.Type
}

// Value returns the partition of a value in its counted form. A period is written
// as in 2025-03 or 2025-03-30-23, and any other result is in its counted form too.
// Iceberg has no infinite times, and each of those is a partition of its own.
func (e *Evaluator) Value(transform, sourceType, value string) (string, error) {
	if transform != e.transformName || sourceType != e.typeName {
		if err := e.prepare(transform, sourceType); err != nil {
			return "", err
		}
	}
	if _, isText := e.source.(iceberg.StringType); !isText && (value == "infinity" || value == "-infinity") {
		return value, nil
	}
	literal, err := Literal(e.source, value)
	if err != nil {
		return "", err
	}
	switch result := e.transform.Apply(iceberg.Optional[iceberg.Literal]{Val: literal, Valid: true}).Val.(type) {
	case nil:
		return "", fmt.Errorf("the transform %s does not take the type %s", transform, sourceType)
	case iceberg.BinaryLiteral:
		return hex.EncodeToString(result), nil
	case iceberg.DecimalLiteral:
		return decimal.NewFromBigInt(result.Val.BigInt(), -int32(result.Scale)).StringFixed(int32(result.Scale)), nil
	default:
		return e.transform.ToHumanStrType(result.Type(), result.Any()), nil
	}
}

func (e *Evaluator) prepare(transform, sourceType string) error {
	t, err := Parse(transform)
	if err != nil {
		return err
	}
	source, err := pgdata.ParseType(sourceType)
	if err != nil {
		return err
	}
	*e = Evaluator{transformName: transform, typeName: sourceType, transform: t.Iceberg(), source: widest(source)}
	return nil
}
