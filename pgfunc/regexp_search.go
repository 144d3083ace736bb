package pgfunc

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dredge/dredge/pgerr"
)

// search gives the bounds of the groups of up to limit matches (all, for zero) that begin at or after a
// byte. Unlike Go's own, it finds an empty match at the end of the one before, as PostgreSQL does.
func (c *Caller) search(text, pattern, flags string, from, limit int) (all [][]int, err error) {
	re, err := c.compile(pattern, flags)
	if err != nil {
		return nil, err
	}
	for from <= len(text) && (limit == 0 || len(all) < limit) {
		var bounds []int
		if from == 0 {
			bounds = re.FindStringSubmatchIndex(text)
		} else {
			bounds = c.matchFrom(text, from)
		}
		if bounds == nil {
			break
		}
		all, from = append(all, bounds), bounds[1]
		if bounds[0] == from {
			_, size := utf8.DecodeRuneInString(text[from:])
			from += max(size, 1)
		}
	}
	return all, nil
}

// matchFrom searches with the character before a byte in view, so that ^ and \b keep their meanings.
func (c *Caller) matchFrom(text string, from int) []int {
	_, size := utf8.DecodeLastRuneInString(text[:from])
	from -= size
	bounds := c.shifted.FindStringSubmatchIndex(text[from:])
	if bounds == nil {
		return nil
	}
	bounds = bounds[2:]
	for i := range bounds {
		if bounds[i] >= 0 {
			bounds[i] += from
		}
	}
	return bounds
}

// occurrence is the arguments of regexp_instr and its kin, each of which takes some of them.
type occurrence struct {
	text, pattern, flags string
	start, n, end, group int
}

// occurrenceOf reads a text and a pattern, and then the optional arguments with some names.
func occurrenceOf(function Name, a []string, names ...string) (occurrence, error) {
	o := occurrence{text: a[0], pattern: a[1], start: 1, n: 1}
	for i, arg := range a[2:] {
		if names[i] == "flags" {
			o.flags = arg
			continue
		}
		n, err := strconv.Atoi(arg)
		least := 0
		if names[i] == "start" || names[i] == "n" && function != RegexpReplace {
			least = 1
		}
		if err != nil || n < least || names[i] == "endoption" && n > 1 {
			return o, pgerr.New(pgerr.InvalidParameterValue, "invalid value for parameter %q: %s", names[i], arg)
		}
		*map[string]*int{"start": &o.start, "n": &o.n, "endoption": &o.end, "subexpr": &o.group}[names[i]] = n
	}
	if strings.Contains(o.flags, "g") && function != RegexpReplace {
		return o, pgerr.New(pgerr.InvalidParameterValue, `%s() does not support the "global" option`, function)
	}
	return o, nil
}

// find gives the first n matches, or all for zero.
func (o occurrence) find(c *Caller) ([][]int, error) {
	from := 0
	for i := 1; i < o.start && from <= len(o.text); i++ {
		_, size := utf8.DecodeRuneInString(o.text[from:])
		from += max(size, 1)
	}
	return c.search(o.text, o.pattern, o.flags, from, o.n)
}

// bounds gives those of the wanted group in the wanted match, or nil.
func (o occurrence) bounds(c *Caller) ([]int, error) {
	all, err := o.find(c)
	if err != nil || len(all) < o.n {
		return nil, err
	}
	match := all[o.n-1]
	if len(match) == 2 && o.group == 1 {
		return match, nil
	}
	if 2*o.group >= len(match) || match[2*o.group] < 0 {
		return nil, nil
	}
	return match[2*o.group:], nil
}

func regexpCount(c *Caller, a []string) (Text, error) {
	o, err := occurrenceOf(RegexpCount, a, "start", "flags")
	if err != nil {
		return Text{}, err
	}
	o.n = 0
	all, err := o.find(c)
	return value(strconv.Itoa(len(all)), err)
}

func regexpInstr(c *Caller, a []string) (Text, error) {
	o, err := occurrenceOf(RegexpInstr, a, "start", "n", "endoption", "flags", "subexpr")
	if err != nil {
		return Text{}, err
	}
	bounds, err := o.bounds(c)
	if bounds == nil {
		return value("0", err)
	}
	return value(strconv.Itoa(utf8.RuneCountInString(o.text[:bounds[o.end]])+1), nil)
}

func regexpSubstr(c *Caller, a []string) (Text, error) {
	o, err := occurrenceOf(RegexpSubstr, a, "start", "n", "flags", "subexpr")
	if err != nil {
		return Text{}, err
	}
	bounds, err := o.bounds(c)
	if bounds == nil {
		return Text{Null: true}, err
	}
	return value(o.text[bounds[0]:bounds[1]], nil)
}

// regexpReplace takes the replacement first.
func regexpReplace(c *Caller, a []string) (Text, error) {
	o, err := occurrenceOf(RegexpReplace, a[1:], "start", "n", "flags")
	if err != nil {
		return Text{}, err
	}
	all, err := o.find(c)
	var out strings.Builder
	done := 0
	for _, match := range all[min(max(o.n-1, 0), len(all)):] {
		out.WriteString(o.text[done:match[0]])
		for rest := a[0]; rest != ""; rest = rest[1:] {
			switch group := strings.IndexByte(`&123456789\`, rest[min(1, len(rest)-1)]); {
			case rest[0] != '\\' || len(rest) == 1 || group < 0:
				out.WriteByte(rest[0])
				continue
			case rest[1] == '\\':
				out.WriteByte('\\')
			case 2*group < len(match) && match[2*group] >= 0:
				out.WriteString(o.text[match[2*group]:match[2*group+1]])
			}
			rest = rest[1:]
		}
		done = match[1]
		if out.Len() > maxResult {
			return Text{}, pgerr.New(pgerr.ProgramLimitExceeded, "requested length too large")
		}
	}
	return value(out.String()+o.text[done:], err)
}

// maxResult bounds a string that is made outside the engine's count of memory.
const maxResult = 64 << 20

// withoutSpace drops the white space and the comments of a pattern in the expanded syntax.
func withoutSpace(pattern string) string {
	var out strings.Builder
	var escaped, inClass, inComment bool
	for _, r := range pattern {
		switch {
		case inComment:
			inComment = r != '\n'
			continue
		case escaped:
			escaped = false
		case r == '\\':
			escaped = true
		case inClass || r == '[':
			inClass = r != ']'
		case r == '#' || strings.ContainsRune(jsonSpace, r):
			inComment = r == '#'
			continue
		}
		out.WriteRune(r)
	}
	return out.String()
}
