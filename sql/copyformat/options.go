package copyformat

import (
	"slices"
	"strings"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// Format is the value of the FORMAT option.
type Format string

// The formats. Parquet is only named here: the engine reads and writes it.
const (
	Text    Format = "text"
	CSV     Format = "csv"
	Binary  Format = "binary"
	Parquet Format = "parquet"
)

// Wire returns the format as the protocol announces it.
func (f Format) Wire() pgdata.Format {
	if f == Binary {
		return pgdata.BinaryFormat
	}
	return pgdata.TextFormat
}

// Direction is the way in which rows go.
type Direction string

// The directions.
const (
	From Direction = "COPY FROM"
	To   Direction = "COPY TO"
)

// Option is an option as it was written: alone, with a value, with a list of
// columns, or with a star for all of them.
type Option struct {
	Name    string
	Value   *string
	Columns []string
	Star    bool
}

func (o Option) covers(column string) bool { return o.Star || slices.Contains(o.Columns, column) }

type header uint8

const (
	headerUnsaid header = iota
	headerAbsent
	headerPresent
	headerMatch
)

// Options are the checked options of one COPY.
type Options struct {
	Format Format

	delimiter, quote, escape            byte
	null                                string
	header                              header
	charset                             charset
	forceQuote, forceNotNull, forceNull Option
}

// NewOptions checks options as PostgreSQL does, and fills in the defaults.
func NewOptions(direction Direction, list []Option) (*Options, error) {
	given := map[string]Option{}
	for _, option := range list {
		if _, twice := given[option.Name]; twice {
			return nil, pgerr.New(pgerr.SyntaxError, "conflicting or redundant options")
		}
		given[option.Name] = option
	}
	o := &Options{Format: Text, delimiter: '\t', null: `\N`, quote: '"', charset: charset{name: "UTF8"}}
	if format := given["format"].Value; format != nil {
		if o.Format = Format(*format); !slices.Contains([]Format{Text, CSV, Binary, Parquet}, o.Format) {
			return nil, pgerr.New(pgerr.InvalidParameterValue, "COPY format %q not recognized", *format).
				WithHint("The formats are text, csv, binary and parquet, and for COPY FROM also auto and jsonl.")
		}
	}
	if o.Format == CSV {
		o.delimiter, o.null = ',', ""
	}
	for _, option := range list {
		if err := o.set(direction, option); err != nil {
			return nil, err
		}
	}
	if _, ok := given["escape"]; !ok {
		o.escape = o.quote
	}
	return o, o.checkCharacters()
}

func (o *Options) set(direction Direction, option Option) error {
	switch option.Name {
	case "header":
		return o.setHeader(direction, option)
	case "freeze":
		if _, ok := boolean(option); !ok {
			return pgerr.New(pgerr.SyntaxError, "freeze requires a Boolean value")
		}
		return nil
	case "force_quote":
		return o.setColumns(&o.forceQuote, option, direction, To)
	case "force_not_null":
		return o.setColumns(&o.forceNotNull, option, direction, From)
	case "force_null":
		return o.setColumns(&o.forceNull, option, direction, From)
	case "format", "delimiter", "null", "quote", "escape", "encoding":
		if option.Value == nil {
			return pgerr.New(pgerr.SyntaxError, "%s requires a parameter", option.Name)
		}
		return o.setText(option.Name, *option.Value)
	}
	return pgerr.New(pgerr.SyntaxError, "option %q not recognized", option.Name)
}

func (o *Options) hasLines() bool { return o.Format == Text || o.Format == CSV }

func (o *Options) notInMode(code pgerr.Code, name string) error {
	return pgerr.New(code, "cannot specify %s in %s mode", strings.ToUpper(name), strings.ToUpper(string(o.Format)))
}

func onlyCSV(name string) error {
	return pgerr.New(pgerr.FeatureNotSupported, "COPY %s available only in CSV mode", name)
}

func (o *Options) setText(name, value string) (err error) {
	switch {
	case name == "format":
	case (name == "quote" || name == "escape") && o.Format != CSV:
		return onlyCSV(name)
	case name == "encoding" && o.Format != Parquet:
		if o.charset, err = charsetNamed(value); err == nil && o.Format == Binary && o.charset.Encoding != nil {
			return pgerr.Unsupported("an encoding other than UTF8 in BINARY mode")
		}
	case !o.hasLines():
		return o.notInMode(pgerr.SyntaxError, name)
	case name == "null":
		o.null = value
	case len(value) != 1:
		failure := pgerr.New(pgerr.FeatureNotSupported, "COPY %s must be a single one-byte character", name)
		if value == `\t` {
			return failure.WithHint(`Write a tab as E'\t'.`)
		}
		return failure
	case name == "delimiter":
		o.delimiter = value[0]
	case name == "quote":
		o.quote = value[0]
	default:
		o.escape = value[0]
	}
	return err
}

func boolean(option Option) (value, ok bool) {
	if option.Value == nil {
		return true, !option.Star && option.Columns == nil
	}
	word := strings.ToLower(*option.Value)
	value = word == "true" || word == "on" || word == "1"
	return value, value || word == "false" || word == "off" || word == "0"
}

func (o *Options) setHeader(direction Direction, option Option) error {
	switch present, ok := boolean(option); {
	case ok && !present:
		o.header = headerAbsent
		return nil
	case ok:
		o.header = headerPresent
	case option.Value == nil || !strings.EqualFold(*option.Value, "match"):
		return pgerr.New(pgerr.SyntaxError, `header requires a Boolean value or "match"`)
	case direction == To:
		return pgerr.New(pgerr.FeatureNotSupported, `cannot use "match" with HEADER in COPY TO`)
	default:
		o.header = headerMatch
	}
	if !o.hasLines() {
		return o.notInMode(pgerr.FeatureNotSupported, "header")
	}
	return nil
}

func (o *Options) setColumns(field *Option, option Option, direction, allowed Direction) error {
	name := strings.ReplaceAll(option.Name, "_", " ")
	switch {
	case !option.Star && option.Columns == nil:
		return pgerr.New(pgerr.InvalidParameterValue, "argument to option %q must be a list of column names", option.Name)
	case o.Format != CSV:
		return onlyCSV(name)
	case direction != allowed:
		return pgerr.New(pgerr.FeatureNotSupported, "COPY %s only available using %s", name, allowed)
	}
	*field = option
	return nil
}

func (o *Options) checkCharacters() error {
	switch {
	case o.delimiter == '\n' || o.delimiter == '\r':
		return pgerr.New(pgerr.InvalidParameterValue, "COPY delimiter cannot be newline or carriage return")
	case strings.ContainsAny(o.null, "\r\n"):
		return pgerr.New(pgerr.InvalidParameterValue, "COPY null representation cannot use newline or carriage return")
	case o.Format == Text && strings.IndexByte(`\.abcdefghijklmnopqrstuvwxyz0123456789`, o.delimiter) >= 0:
		return pgerr.New(pgerr.InvalidParameterValue, `COPY delimiter cannot be "%c"`, o.delimiter)
	case o.Format == CSV && o.delimiter == o.quote:
		return pgerr.New(pgerr.InvalidParameterValue, "COPY delimiter and quote must be different")
	case strings.IndexByte(o.null, o.delimiter) >= 0:
		return pgerr.New(pgerr.FeatureNotSupported, "COPY delimiter must not appear in the NULL specification")
	case o.Format == CSV && strings.IndexByte(o.null, o.quote) >= 0:
		return pgerr.New(pgerr.FeatureNotSupported, "CSV quote character must not appear in the NULL specification")
	}
	return nil
}

// CheckColumns refuses an option that names a column which is not copied.
func (o *Options) CheckColumns(columns []pgdata.Column) error {
	for _, option := range []Option{o.forceQuote, o.forceNotNull, o.forceNull} {
		for _, name := range option.Columns {
			if !slices.ContainsFunc(columns, func(c pgdata.Column) bool { return c.Name == name }) {
				return pgerr.New(pgerr.InvalidColumnReference, "%s column %q not referenced by COPY", strings.ToUpper(option.Name), name)
			}
		}
	}
	return nil
}
