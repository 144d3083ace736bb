package pgfunc

import (
	"math/big"
	"strconv"

	"github.com/shopspring/decimal"

	"github.com/dredge/dredge/pgerr"
)

// widestDecimal bounds the digits and the scale of a decimal in a file.
const widestDecimal = 1000

// unscale writes out a decimal as Parquet stores it, without trailing zeros.
func unscale(hex, scaleText string) (string, error) {
	scale, err := strconv.ParseInt(scaleText, 10, 32)
	if err != nil || max(scale, -scale) > widestDecimal || len(hex) > widestDecimal {
		return "", pgerr.New(pgerr.NumericOutOfRange, "a decimal has more than %d digits", widestDecimal)
	}
	n, ok := new(big.Int).SetString(hex, 16)
	if !ok {
		return "", pgerr.New(pgerr.DataCorrupted, "a decimal has no digits")
	}
	if bits := 4 * len(hex); n.Bit(bits-1) == 1 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(bits)))
	}
	return decimal.NewFromBigInt(n, int32(-scale)).String(), nil
}
