package pgfunc

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dredge/dredge/pgerr"
)

// keywords are the words that PostgreSQL 15 does not take for a name everywhere.
const keywords = " all analyse analyze and any array as asc asymmetric authorization between bigint binary bit boolean both" +
	" case cast char character check coalesce collate collation column concurrently constraint create cross current_catalog" +
	" current_date current_role current_schema current_time current_timestamp current_user dec decimal default deferrable desc" +
	" distinct do else end except exists extract false fetch float for foreign freeze from full grant greatest group grouping" +
	" having ilike in initially inner inout int integer intersect interval into is isnull join lateral leading least left like" +
	" limit localtime localtimestamp national natural nchar none normalize not notnull null nullif numeric offset on only or" +
	" order out outer overlaps overlay placing position precision primary real references returning right row select" +
	" session_user setof similar smallint some substring symmetric table tablesample then time timestamp to trailing treat" +
	" trim true union unique user using values varchar variadic verbose when where window with xmlattributes xmlconcat" +
	" xmlelement xmlexists xmlforest xmlnamespaces xmlparse xmlpi xmlroot xmlserialize xmltable "

var (
	plainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)
	namePart  = regexp.MustCompile(`^\s*(?:"((?:[^"]|"")+)"|([A-Za-z_[:^ascii:]][\w$[:^ascii:]]*))\s*`)
	// specifier has the position, the flags, the width or where to find it, and the type.
	specifier = regexp.MustCompile(`^(?s)%(?:(\d+)\$)?(-*)(?:(\d+)|(\*)(?:(\d+)\$)?)?(.?)`)
)

// Ident quotes a name if it needs it, as quote_ident does.
func Ident(name string) string {
	if plainName.MatchString(name) && !strings.Contains(keywords, " "+name+" ") {
		return name
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

// Literal quotes text as quote_literal does.
func Literal(text string) string {
	quoted := "'" + strings.ReplaceAll(text, "'", "''") + "'"
	if strings.Contains(text, `\`) {
		return "E" + strings.ReplaceAll(quoted, `\`, `\\`)
	}
	return quoted
}

func parseIdent(text string, strict bool) (parts []string, err error) {
	for rest, more := text, true; more; {
		match := namePart.FindStringSubmatch(rest)
		if match == nil {
			break
		}
		parts = append(parts, strings.ReplaceAll(match[1], `""`, `"`)+strings.Map(lowerASCII, match[2]))
		if rest, more = strings.CutPrefix(rest[len(match[0]):], "."); !more && (rest == "" || !strict) {
			return parts, nil
		}
	}
	return nil, pgerr.New(pgerr.InvalidParameterValue, "string is not a valid identifier: %q", text)
}

func lowerASCII(r rune) rune {
	if r >= 'A' && r <= 'Z' {
		return r + 'a' - 'A'
	}
	return r
}

// maxFormatted bounds what widths can make of a short template.
const maxFormatted = 64 << 20

func format(template string, args []Text) (string, error) {
	var out strings.Builder
	for rest := (arguments{all: args}); ; {
		at := strings.IndexByte(template, '%')
		if at < 0 {
			return out.String() + template, nil
		}
		match := specifier.FindStringSubmatch(template[at:])
		out.WriteString(template[:at])
		if template = template[at+len(match[0]):]; match[0] == "%%" {
			out.WriteByte('%')
			continue
		}
		width, err := rest.width(match[3], match[4] != "", match[5])
		if err != nil {
			return "", err
		}
		text, err := rest.convert(match[6], match[1])
		if err != nil {
			return "", err
		}
		size := max(width, -width)
		if out.Len()+size > maxFormatted {
			return "", pgerr.New(pgerr.ProgramLimitExceeded, "the result of format() is too long")
		}
		padding := strings.Repeat(" ", max(size-utf8.RuneCountInString(text), 0))
		if width < 0 || match[2] != "" {
			out.WriteString(text + padding)
		} else {
			out.WriteString(padding + text)
		}
	}
}

// arguments are those of format, which are taken in turn or by position.
type arguments struct {
	all  []Text
	last int
}

func (a *arguments) take(position string) (Text, error) {
	if a.last++; position != "" {
		a.last, _ = strconv.Atoi(position) // digits, so at worst too large
	}
	if a.last < 1 || a.last > len(a.all) {
		return Text{}, pgerr.New(pgerr.InvalidParameterValue, "too few arguments for format()")
	}
	return a.all[a.last-1], nil
}

func (a *arguments) width(digits string, indirect bool, position string) (int, error) {
	if indirect {
		arg, err := a.take(position)
		if err != nil {
			return 0, err
		}
		digits = arg.Value
	}
	if digits == "" {
		return 0, nil
	}
	width, err := strconv.ParseInt(digits, 10, 32)
	if err != nil {
		return 0, pgerr.New(pgerr.InvalidParameterValue, "invalid width %q for format()", digits)
	}
	return int(width), nil
}

func (a *arguments) convert(verb, position string) (string, error) {
	if verb != "s" && verb != "I" && verb != "L" {
		return "", pgerr.New(pgerr.InvalidParameterValue, "unrecognized format() type specifier %q", verb)
	}
	switch arg, err := a.take(position); {
	case err != nil || verb == "s":
		return arg.Value, err
	case verb == "L" && arg.Null:
		return "NULL", nil
	case verb == "L":
		return Literal(arg.Value), nil
	case arg.Null:
		return "", pgerr.New(pgerr.NullNotAllowed, "null values cannot be formatted as an SQL identifier")
	default:
		return Ident(arg.Value), nil
	}
}
