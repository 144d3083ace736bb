package tests

import (
	"flag"
	"fmt"
	"math/big"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"

	"github.com/dredge/dredge/tests/testlake"
)

var (
	exactLoads = flag.Int("exact-loads", 50, "how many loads each kind of value gets in TestLoadsAreExact")
	exactSeed  = flag.Uint64("exact-seed", 1, "the seed of TestLoadsAreExact")
)

// holder is a type, with the rule of which values it can hold. Times are numbers too: seconds since 1970.
type holder struct {
	name  string
	holds func(*big.Rat) bool
}

func ratOf(text string) *big.Rat {
	r, ok := new(big.Rat).SetString(text)
	if !ok {
		panic(text + " is no number")
	}
	return r
}

// steps holds the multiples of a step from low to high.
func steps(name, step, low, high string) holder {
	return holder{name, func(v *big.Rat) bool {
		return new(big.Rat).Quo(v, ratOf(step)).IsInt() && v.Cmp(ratOf(low)) >= 0 && v.Cmp(ratOf(high)) <= 0
	}}
}

func numerics(precision, scale int) holder {
	most := strings.Repeat("9", precision) + "e-" + strconv.Itoa(scale)
	return steps(fmt.Sprintf("numeric(%d,%d)", precision, scale), "1e-"+strconv.Itoa(scale), "-"+most, most)
}

func floats(name string, bits int) holder {
	return holder{name, func(v *big.Rat) bool {
		f, err := strconv.ParseFloat(numberText(v), bits)
		return err == nil && ratOf(strconv.FormatFloat(f, 'e', -1, bits)).Cmp(v) == 0
	}}
}

func numberText(v *big.Rat) string {
	places, _ := v.FloatPrec()
	return v.FloatString(places)
}

func momentOf(v *big.Rat) time.Time {
	seconds, nanos := new(big.Int).DivMod(new(big.Rat).Mul(v, ratOf("1e9")).Num(), big.NewInt(1e9), new(big.Int))
	return time.Unix(seconds.Int64(), nanos.Int64()).UTC()
}

const momentLayout = "2006-01-02 15:04:05.999999999"

// valueKind is some values, and the types among which they move.
type valueKind struct {
	name   string
	values []string
	types  []holder
	text   func(*big.Rat) string
	// odd writes a value in an encoding that the engine cannot write, or would misread.
	odd func(*big.Rat) (parquet.Node, parquet.Value)
}

func valueKinds() []valueKind {
	return []valueKind{{
		name: "numbers", text: numberText,
		values: []string{"0", "-1", "127", "32768", "-2147483648", "16777217", "9007199254740993", "9223372036854775807", "18446744073709551615",
			"0.5", "-1.25", "0.1", "1.55", "99.95", "12345678901234567.89", "0.000000000000000001", "1e30"},
		types: []holder{
			steps("smallint", "1", "-32768", "32767"), steps("integer", "1", "-2147483648", "2147483647"), steps("uint64", "1", "0", "18446744073709551615"),
			steps("bigint", "1", "-9223372036854775808", "9223372036854775807"), floats("real", 32), floats("double precision", 64),
			numerics(3, 1), numerics(12, 2), numerics(18, 0), numerics(38, 2), numerics(38, 20),
		},
		odd: func(v *big.Rat) (parquet.Node, parquet.Value) {
			unscaled := new(big.Int).Mod(new(big.Rat).Mul(v, ratOf("1e38")).Num(), new(big.Int).Lsh(big.NewInt(1), 256))
			return parquet.Decimal(38, 76, parquet.FixedLenByteArrayType(32)), parquet.FixedLenByteArrayValue(unscaled.FillBytes(make([]byte, 32)))
		},
	}, {
		name: "times", text: func(v *big.Rat) string { return momentOf(v).Format(momentLayout) },
		values: []string{"0", "86400", "-86400", "1714979289", "1714979289.123", "1714979289.123456", "1714979289.123456789", "-0.000000001", "-0.5", "32503680000"},
		types: []holder{
			steps("date", "86400", "-1e11", "1e11"), steps("timestamp_ms", "1e-3", "-1e11", "1e11"),
			steps("timestamp", "1e-6", "-1e11", "1e11"), steps("timestamp_ns", "1e-9", "-9e9", "9e9"),
		},
		odd: func(v *big.Rat) (parquet.Node, parquet.Value) {
			return parquet.Leaf(parquet.Int96Type), int96Of(momentOf(v))
		},
	}}
}

func int96Of(at time.Time) parquet.Value {
	midnight := at.Truncate(24 * time.Hour)
	nanos := at.Sub(midnight)
	return parquet.Int96Value(deprecated.Int96{uint32(nanos), uint32(nanos >> 32), uint32(midnight.Unix()/86400 + 2440588)})
}

func writeValue(l *testlake.Lake, name string, node parquet.Node, value parquet.Value) string {
	file, err := os.Create(l.Write(name, ""))
	testlake.Must(l.T, err)
	w := parquet.NewWriter(file, parquet.NewSchema("odd", parquet.Group{"v": node}))
	_, err = w.WriteRows([]parquet.Row{{value.Level(0, 0, 0)}})
	testlake.Must(l.T, err)
	testlake.Must(l.T, w.Close())
	testlake.Must(l.T, file.Close())
	return file.Name()
}

// A value loads exactly if its column can hold it, whoever wrote it and however. Else the load says where and why not.
func TestLoadsAreExact(t *testing.T) {
	t.Parallel()
	for _, kind := range valueKinds() {
		t.Run(kind.name, func(t *testing.T) {
			t.Parallel()
			l, random, engine := testlake.Start(t), rand.New(rand.NewPCG(*exactSeed, 0)), testlake.Engine(t)
			c := l.Connect()
			for i, to := range kind.types {
				c.Do("CREATE TABLE t%d (v %s) USING parquet; CREATE TABLE l%[1]d (v %[2]s[]) USING parquet", i, to.name)
			}
			for n := 0; n < *exactLoads; {
				value := ratOf(kind.values[random.IntN(len(kind.values))])
				from, target := kind.types[random.IntN(len(kind.types))], random.IntN(len(kind.types))
				// A real widens to the double that it is, and not to that of its digits.
				if _, dyadic := value.Float32(); !from.holds(value) || from.name == "real" && !dyadic {
					continue
				}
				n++
				text, name, table, read := kind.text(value), strconv.Itoa(n), fmt.Sprint("t", target), "v"
				typed := fmt.Sprintf("'%s'::%s", text, from.name)
				var path string
				switch random.IntN(7) {
				case 0:
					node, odd := kind.odd(value)
					path = writeValue(l, name+".odd", node, odd)
				case 1:
					path = l.Write(name+".csv", "v\n"+text+"\n")
				case 2:
					if kind.name == "times" {
						text = strconv.Quote(text)
					}
					path = l.Write(name+".jsonl", `{"v": `+text+"}\n")
				case 3:
					path, table, read = l.Write(name+".json", `[{"v": ["`+text+`"]}]`), fmt.Sprint("l", target), "v[1]"
				case 4:
					typed, table, read = "["+typed+"]", fmt.Sprint("l", target), "v[1]"
					fallthrough
				default:
					path = l.Write(name+".parquet", "")
					testlake.Must(t, engine.Do(fmt.Sprintf("COPY (SELECT %s AS v) TO '%s' (PARQUET_VERSION V%d)", typed, path, 1+random.IntN(2))))
				}
				to := kind.types[target]
				got, err := c.Try("BEGIN; SELECT metastore.add_files('%s', '%s'); SELECT %s::text FROM %[1]s", table, path, read)
				c.Do("ROLLBACK")
				what := fmt.Sprintf("%s in %s into %s", typed, path, to.name)
				switch {
				case to.holds(value) && (err != nil || readBack(got).Cmp(value) != 0):
					t.Errorf("%s: got %q and error %v", what, got, err)
				case to.holds(value):
				case !strings.HasPrefix(testlake.Code(err), "22") || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), `column "v"`):
					t.Errorf("%s: got %q and error %v, want a refusal that names the file and the column", what, got, err)
				}
			}
		})
	}
}

func readBack(text string) *big.Rat {
	for _, layout := range []string{momentLayout, time.DateOnly} {
		if at, err := time.Parse(layout, text); err == nil {
			return new(big.Rat).Add(big.NewRat(at.Unix(), 1), big.NewRat(int64(at.Nanosecond()), 1e9))
		}
	}
	return ratOf(text)
}
