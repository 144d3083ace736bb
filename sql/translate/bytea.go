package translate

import (
	"strings"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/pgfunc"
)

// The engine has few functions of bytes. So a bytea becomes text with one character for each
// byte, and goes through the function of text.

const (
	// No byte becomes NUL, and those below 128 that a pattern needs keep their meaning.
	bytesAsText = `array_to_string(list_transform(regexp_extract_all(hex($1), '..'), lambda "byte#": chr(CASE "byte#" WHEN '00' THEN 256 ELSE CAST('0x' || "byte#" AS INTEGER) END)), '')`
	textAsBytes = `unhex(array_to_string(list_transform(regexp_extract_all($1, '(?s).'), lambda "char#": printf('%02x', unicode("char#") % 256)), ''))`
)

// overBytes returns forms with the twins for bytea of those that take only text and numbers.
func overBytes(forms ...form) []form {
	all := forms
	for _, f := range forms {
		twin := form{write: func(w *walker, args []value) value {
			for i, a := range args {
				if a.Type.Kind == pgdata.Blob {
					args[i] = derive(expand(orEmpty(bytesAsText, "octet_length($1) = 0", "''"), a), text.typ, a)
				}
			}
			v := w.apply(f, args)
			if v.Type.Kind != pgdata.Text {
				return v
			}
			return derive(expand(orEmpty(textAsBytes, "$1 = ''", "''::BLOB"), v), bytea.typ, v)
		}}
		for _, p := range f.params {
			if p.typ.Kind == pgdata.Text {
				p = bytea
			}
			twin.params = append(twin.params, p)
		}
		all = append(all[:len(all):len(all)], twin)
	}
	return all
}

func orEmpty(template, isEmpty, empty string) string {
	return "CASE WHEN " + isEmpty + " THEN " + empty + " ELSE " + template + " END"
}

func hashing(bits string) []form {
	return one(is(bytea, "unhex("+duck.Call(pgfunc.Digest, "hex($1)", duck.Quote(bits))+")", bytea))
}

// atByte is a template for get_byte and its kin. In it, AT is the byte with the index $2 / per, and PLACE is that of its digits.
func atByte(per, template string) string {
	template = strings.ReplaceAll(template, "AT", "CAST('0x' || substr(hex($1), PLACE, 2) AS INTEGER)")
	template = strings.ReplaceAll(template, "PLACE", "(($2 // "+per+") * 2 + 1)")
	return unless("$2 < 0 OR $2 >= octet_length($1) * "+per, pgerr.ArraySubscriptError, "index out of valid range", template)
}

func withByte(per, value string) string {
	return atByte(per, "unhex(left(hex($1), PLACE - 1) || printf('%02x', "+value+") || substr(hex($1), PLACE + 2))")
}
