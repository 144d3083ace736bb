package copyformat

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// charset is the encoding of the data. Encoding is nil for UTF-8.
type charset struct {
	encoding.Encoding
	name string
}

// ianaNames gives the registered name for each of PostgreSQL's that differs by
// more than a prefix.
var ianaNames = map[string]string{
	"WIN866": "IBM866", "KOI8": "KOI8-R", "KOI8R": "KOI8-R", "KOI8U": "KOI8-U",
	"LATIN7": "ISO-8859-13", "LATIN8": "ISO-8859-14", "LATIN9": "ISO-8859-15", "LATIN10": "ISO-8859-16",
	"SJIS": "Shift_JIS", "SHIFTJIS": "Shift_JIS", "EUCJP": "EUC-JP", "EUCKR": "EUC-KR", "UHC": "EUC-KR", "EUCCN": "GBK",
	"UTF16LE": "UTF-16LE", "UTF16BE": "UTF-16BE",
}

func charsetNamed(given string) (charset, error) {
	name := strings.NewReplacer("-", "", "_", "").Replace(strings.ToUpper(given))
	if name == "UTF8" || name == "UNICODE" || name == "SQLASCII" {
		return charset{name: "UTF8"}, nil
	}
	registered, ok := ianaNames[name]
	if !ok {
		registered = strings.NewReplacer("WINDOWS", "windows-", "WIN", "windows-", "CP", "windows-", "ISO8859", "ISO-8859-").Replace(name)
	}
	found, err := ianaindex.IANA.Encoding(registered)
	if err != nil || found == nil {
		return charset{}, pgerr.New(pgerr.InvalidParameterValue, `argument to option "encoding" must be a valid encoding name`).
			WithHint("Some are UTF8, LATIN1, WIN1252, SJIS and UTF16LE.")
	}
	return charset{found, name}, nil
}

const utf16Hint = `psql's \copy drops the zero bytes of UTF-16. Save the file as UTF-8, or have the server read it with COPY FROM 'path'.`

// decode returns input as UTF-8. A byte-order mark overrules the charset.
func (c *charset) decode(input io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(input)
	head, err := buffered.Peek(3)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	mark := 0
	switch start := string(head); {
	case start == "\xef\xbb\xbf":
		*c, mark = charset{name: "UTF8"}, 3
	case start == "\xff\xfe" || start == "\xfe\xff":
		return nil, pgerr.New(pgerr.InvalidEncoding, "the data ends after a UTF-16 byte-order mark").WithHint(utf16Hint)
	case strings.HasPrefix(start, "\xff\xfe"):
		*c, mark = charset{unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), "UTF16LE"}, 2
	case strings.HasPrefix(start, "\xfe\xff"):
		*c, mark = charset{unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), "UTF16BE"}, 2
	}
	if _, err := buffered.Discard(mark); err != nil || c.Encoding == nil {
		return buffered, err
	}
	return c.NewDecoder().Reader(buffered), nil
}

// check refuses decoded text that was not valid in the charset.
func (c *charset) check(text []byte) error {
	switch {
	// A decoder reports bad input only by this replacement.
	case c.Encoding != nil && bytes.Contains(text, []byte(string(utf8.RuneError))):
		failure := pgerr.New(pgerr.InvalidEncoding, "invalid byte sequence for encoding %q", c.name)
		if strings.HasPrefix(c.name, "UTF16") {
			return failure.WithHint(utf16Hint)
		}
		return failure.WithHint("Name the data's own encoding with the ENCODING option.")
	case bytes.IndexByte(text, 0) >= 0:
		return pgerr.From(pgdata.CheckText("\x00")).WithHint("If the data is UTF-16, add the option ENCODING 'UTF16LE' or 'UTF16BE'.")
	case !utf8.Valid(text):
		return pgerr.From(pgdata.CheckText(string(text))).WithHint("The data is not UTF-8. Name its encoding with an option such as ENCODING 'WIN1252'.")
	}
	return nil
}
