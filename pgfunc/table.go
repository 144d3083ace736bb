package pgfunc

import (
	"errors"
	"strconv"

	"github.com/shopspring/decimal"
)

// More functions, with their arguments. A path or an array of text is passed as JSON, and bytes in hexadecimal.
const (
	JSONMember        Name = "json_member"         // JSON, key, Style
	JSONElement       Name = "json_element"        // JSON, index, Style
	JSONPath          Name = "json_path"           // JSON, path, Style
	JSONElements      Name = "json_elements"       // JSON, Style
	JSONMembers       Name = "json_members"        // JSON, Style
	JSONStripNulls    Name = "json_strip_nulls"    // JSON
	JSONObject        Name = "json_object"         // keys and values; or keys, values
	JSONBOrder        Name = "jsonb_order"         // JSON
	JSONBSet          Name = "jsonb_set"           // JSON, path, JSON, whether to create
	JSONBInsert       Name = "jsonb_insert"        // JSON, path, JSON, whether after
	JSONBWithoutKeys  Name = "jsonb_without_keys"  // JSON, keys
	JSONBWithoutIndex Name = "jsonb_without_index" // JSON, index
	JSONBWithoutPath  Name = "jsonb_without_path"  // JSON, path
	RegexpCount       Name = "regexp_count"        // as in PostgreSQL
	RegexpInstr       Name = "regexp_instr"        // as in PostgreSQL
	RegexpSubstr      Name = "regexp_substr"       // as in PostgreSQL
	RegexpReplace     Name = "regexp_replace"      // as in PostgreSQL with a start, but the replacement first
	Digest            Name = "digest"              // bytes, the bits of a SHA-2
	EscapeBytes       Name = "escape_bytes"        // bytes
	ReadBytes         Name = "read_bytes"          // text
	Unistr            Name = "unistr"              // text
	Justify           Name = "justify"             // interval, "hours", "days" or "interval"
	LimitInterval     Name = "limit_interval"      // interval, first field, last field, digits
	Multiply          Name = "multiply"            // number, number, scale
	Round             Name = "round"               // number, digits, "round" or "trunc"
)

// function is given arguments that are not NULL, but may give NULL.
type function func(c *Caller, a []string) (Text, error)

func value(text string, err error) (Text, error) { return Text{Value: text}, err }

func either(flag string, yes, no change) change {
	if flag == "true" {
		return yes
	}
	return no
}

var functions = map[Name]function{
	JSONMember:     func(_ *Caller, a []string) (Text, error) { return styled(member(a[0], a[1]), a[2]) },
	JSONElement:    func(_ *Caller, a []string) (Text, error) { return styled(element(a[0], a[1]), a[2]) },
	JSONPath:       func(_ *Caller, a []string) (Text, error) { return styled(atPath(a[0], a[1]), a[2]) },
	JSONElements:   func(_ *Caller, a []string) (Text, error) { return listParts(a[0], a[1], '[') },
	JSONMembers:    func(_ *Caller, a []string) (Text, error) { return listParts(a[0], a[1], '{') },
	JSONStripNulls: func(_ *Caller, a []string) (Text, error) { return value(withoutNulls(a[0], 0)) },
	JSONObject:     func(_ *Caller, a []string) (Text, error) { return objectOf(a) },

	JSONBOrder: func(_ *Caller, a []string) (Text, error) { return orderKey(a[0]) },
	JSONBSet: func(_ *Caller, a []string) (Text, error) {
		return editAtPath(a[0], a[1], a[2], either(a[3], replaceOrAdd, replace))
	},
	JSONBInsert: func(_ *Caller, a []string) (Text, error) {
		return editAtPath(a[0], a[1], a[2], either(a[3], insertAfter, insertBefore))
	},
	JSONBWithoutKeys:  func(_ *Caller, a []string) (Text, error) { return withoutKeys(a[0], a[1]) },
	JSONBWithoutIndex: func(_ *Caller, a []string) (Text, error) { return withoutIndex(a[0], a[1]) },
	JSONBWithoutPath:  func(_ *Caller, a []string) (Text, error) { return editAtPath(a[0], a[1], "null", remove) },

	RegexpCount: regexpCount, RegexpInstr: regexpInstr, RegexpSubstr: regexpSubstr, RegexpReplace: regexpReplace,

	Digest:        func(_ *Caller, a []string) (Text, error) { return digest(a[0], a[1]) },
	EscapeBytes:   func(_ *Caller, a []string) (Text, error) { return escapeBytes(a[0]) },
	ReadBytes:     func(_ *Caller, a []string) (Text, error) { return readBytes(a[0]) },
	Unistr:        func(_ *Caller, a []string) (Text, error) { return unistr(a[0]) },
	Justify:       func(_ *Caller, a []string) (Text, error) { return justify(a[0], a[1]) },
	LimitInterval: func(_ *Caller, a []string) (Text, error) { return limitInterval(a[0], a[1], a[2], a[3]) },
	Multiply:      multiply,
	Round:         round,
}

func multiply(_ *Caller, a []string) (Text, error) {
	l, errLeft := decimal.NewFromString(a[0])
	r, errRight := decimal.NewFromString(a[1])
	scale, errScale := strconv.ParseInt(a[2], 10, 8)
	return value(l.Mul(r).StringFixed(int32(scale)), errors.Join(errLeft, errRight, errScale))
}

func round(_ *Caller, a []string) (Text, error) {
	const enough = 100 // more places than any decimal has
	n, errNumber := decimal.NewFromString(a[0])
	digits, errDigits := strconv.Atoi(a[1])
	to := n.Round
	if a[2] == "trunc" {
		to = n.RoundDown
	}
	return value(to(int32(min(max(digits, -enough), enough))).String(), errors.Join(errNumber, errDigits))
}
