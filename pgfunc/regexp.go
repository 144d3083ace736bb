package pgfunc

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"strings"

	"github.com/dredge/dredge/pgerr"
)

func (c *Caller) compile(pattern, flags string) (*regexp.Regexp, error) {
	fold, lines := "", "s"
	for _, flag := range flags {
		switch flag {
		case 'g':
		case 'i':
			fold = "i"
		case 'c':
			fold = ""
		case 'n', 'm':
			lines = "m"
		case 's':
			lines = "s"
		case 'p':
			lines = ""
		case 'w':
			lines = "sm"
		case 'x':
			pattern = withoutSpace(pattern)
		case 'q':
			pattern = regexp.QuoteMeta(pattern)
		case 't':
		case 'b', 'e':
			return nil, pgerr.Unsupported("the regular expression option %q", string(flag))
		default:
			return nil, pgerr.New(pgerr.InvalidParameterValue, "invalid regular expression option: %q", string(flag))
		}
	}
	if source := "(?" + fold + lines + ":" + pattern + ")"; c.pattern == nil || c.pattern.String() != source {
		_, invalid := syntax.Parse(pattern, syntax.Perl)
		compiled, err := regexp.Compile(source)
		shifted, errShifted := regexp.Compile("(?s:.)(" + source + ")")
		if errors.Join(invalid, err, errShifted) != nil {
			return nil, pgerr.New(pgerr.InvalidRegularExpression, "invalid regular expression: %q", pattern)
		}
		// PostgreSQL prefers the longest match, unless the pattern is lazy.
		if !lazy.MatchString(pattern) {
			compiled.Longest()
			shifted.Longest()
		}
		c.pattern, c.shifted = compiled, shifted
	}
	return c.pattern, nil
}

var lazy = regexp.MustCompile(`[*+?}]\?`)

// matches gives the groups of the first match, or with the flag g of each. A
// pattern without groups is one group.
func (c *Caller) matches(text, pattern, flags string) (all [][]*string, err error) {
	limit := 1
	if strings.Contains(flags, "g") {
		limit = 0
	}
	found, err := c.search(text, pattern, flags, 0, limit)
	for _, bounds := range found {
		if len(bounds) > 2 {
			bounds = bounds[2:]
		}
		groups := make([]*string, len(bounds)/2)
		for i := range groups {
			if from, to := bounds[2*i], bounds[2*i+1]; from >= 0 {
				groups[i] = new(text[from:to])
			}
		}
		all = append(all, groups)
	}
	return all, err
}

func (c *Caller) split(text, pattern, flags string) ([]string, error) {
	re, err := c.compile(pattern, flags)
	if err != nil || text == "" {
		return []string{""}, err
	}
	return re.Split(text, -1), nil
}
