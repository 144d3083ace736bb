// Package pgfunc has those of PostgreSQL's functions that the engine's SQL
// cannot express faithfully, and the partition transforms. Each takes text and gives
// text, so that one callback from the engine serves them all; the caller casts on both sides.
package pgfunc

import (
	"encoding/json"
	"regexp"
	"strconv"
	"time"

	"github.com/dredge/dredge/internal/cron"
	"github.com/dredge/dredge/internal/datetime"
	"github.com/dredge/dredge/internal/partition"
	"github.com/dredge/dredge/pgerr"
)

// Name says which function is called.
type Name string

// The functions, with their arguments. Arrays are returned as JSON.
const (
	QuoteIdent     Name = "quote_ident"     // text
	QuoteLiteral   Name = "quote_literal"   // text
	ParseIdent     Name = "parse_ident"     // text, strict
	Format         Name = "format"          // template, values…
	FormatTime     Name = "format_time"     // microseconds since 1970, template, zone or ""
	FormatInterval Name = "format_interval" // months, days, microseconds, template
	FormatNumber   Name = "format_number"   // number, template, "real" or "double" for a float
	ParseTime      Name = "parse_time"      // text, template
	ReadTime       Name = "read_time"       // text, pgdata.Kind, order, zone, now in microseconds
	ZoneOffset     Name = "zone_offset"     // zone, microseconds since 1970, whether by the wall clock
	ParseNumber    Name = "parse_number"    // text, template
	RegexpMatches  Name = "regexp_matches"  // text, pattern, flags
	RegexpSplit    Name = "regexp_split"    // text, pattern, flags
	JSONB          Name = "jsonb"           // JSON
	JSONBPretty    Name = "jsonb_pretty"    // JSON
	JSONBContains  Name = "jsonb_contains"  // JSON, JSON
	JSONBConcat    Name = "jsonb_concat"    // JSON, JSON
	Divide         Name = "divide"          // dividend, divisor, scale
	Unscale        Name = "unscale"         // a big-endian signed integer in hex, scale
	NextCron       Name = "next_cron"       // cron line, microseconds since 1970
	Partition      Name = "partition"       // transform, type, value
)

// Text is an argument or a result.
type Text struct {
	Value string
	Null  bool
}

// Caller runs functions for one goroutine. It keeps the last pattern and zone,
// which seldom change from row to row. Its zero value is ready.
type Caller struct {
	values     []string
	pattern    *regexp.Regexp
	shifted    *regexp.Regexp // pattern, after any one character
	zone       *time.Location
	partitions partition.Evaluator
	dates      datetime.Reader
}

// Call runs a function. All but Format give NULL if an argument is NULL.
func (c *Caller) Call(name Name, args []Text) (Text, error) {
	if name == Format && !args[0].Null {
		result, err := format(args[0].Value, args[1:])
		return Text{Value: result}, err
	}
	c.values = c.values[:0]
	for _, a := range args {
		if a.Null {
			return a, nil
		}
		c.values = append(c.values, a.Value)
	}
	if f := functions[name]; f != nil {
		return f(c, c.values)
	}
	result, err := c.strict(name, c.values)
	return Text{Value: result}, err
}

func (c *Caller) strict(name Name, a []string) (string, error) {
	switch name {
	case QuoteIdent:
		return Ident(a[0]), nil
	case QuoteLiteral:
		return Literal(a[0]), nil
	case ParseIdent:
		return marshal(parseIdent(a[0], a[1] == "true"))
	case FormatTime:
		return c.formatTime(a[0], a[1], a[2])
	case FormatInterval:
		return formatInterval(a[0], a[1], a[2], a[3])
	case FormatNumber:
		return formatNumber(a[0], a[1], a[2])
	case ParseTime:
		return parseTime(a[0], a[1])
	case ReadTime:
		return c.readTime(a[0], a[1], a[2], a[3], a[4])
	case ZoneOffset:
		return c.zoneOffset(a[0], a[1], a[2] == "true")
	case ParseNumber:
		return parseNumber(a[0], a[1])
	case RegexpMatches:
		return marshal(c.matches(a[0], a[1], a[2]))
	case RegexpSplit:
		return marshal(c.split(a[0], a[1], a[2]))
	case JSONB:
		return Canonical(a[0])
	case JSONBPretty:
		return pretty(a[0])
	case JSONBContains:
		return ofDocuments(a[0], a[1], func(l, r any) any { return contains(l, r, true) })
	case JSONBConcat:
		return ofDocuments(a[0], a[1], concatenate)
	case Divide:
		return divide(a[0], a[1], a[2])
	case Unscale:
		return unscale(a[0], a[1])
	case NextCron:
		return nextCron(a[0], a[1])
	case Partition:
		return c.partitions.Value(a[0], a[1], a[2])
	}
	return "", pgerr.New(pgerr.UndefinedFunction, "function %s does not exist", name)
}

// nextCron is not PostgreSQL's, and only the catalog calls it.
func nextCron(line, after string) (string, error) {
	micros, err := strconv.ParseInt(after, 10, 64)
	if err != nil {
		return "", err
	}
	next, err := cron.Next(line, time.UnixMicro(micros))
	return strconv.FormatInt(next.UnixMicro(), 10), err
}

func marshal[T any](list []T, err error) (string, error) {
	if err != nil || len(list) == 0 {
		return "[]", err
	}
	text, err := json.Marshal(list)
	return string(text), err
}
