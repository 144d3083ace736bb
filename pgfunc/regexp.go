package pgfunc

import (
	"regexp"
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
		case 'b', 'e', 'p', 'q', 't', 'w', 'x':
			return nil, pgerr.Unsupported("the regular expression option %q", string(flag))
		default:
			return nil, pgerr.New(pgerr.InvalidParameterValue, "invalid regular expression option: %q", string(flag))
		}
	}
	if source := "(?" + fold + lines + ")" + pattern; c.pattern == nil || c.pattern.String() != source {
		compiled, err := regexp.Compile(source)
		if err != nil {
			return nil, pgerr.New(pgerr.InvalidRegularExpression, "invalid regular expression: %q", pattern)
		}
		// PostgreSQL prefers the longest match, unless the pattern is lazy.
		if !lazy.MatchString(pattern) {
			compiled.Longest()
		}
		c.pattern = compiled
	}
	return c.pattern, nil
}

var lazy = regexp.MustCompile(`[*+?}]\?`)

// matches gives the groups of the first match, or with the flag g of each. A
// pattern without groups is one group.
func (c *Caller) matches(text, pattern, flags string) (all [][]*string, err error) {
	re, err := c.compile(pattern, flags)
	if err != nil {
		return nil, err
	}
	limit := 1
	if strings.Contains(flags, "g") {
		limit = -1
	}
	for _, bounds := range re.FindAllStringSubmatchIndex(text, limit) {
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
	return all, nil
}

func (c *Caller) split(text, pattern, flags string) ([]string, error) {
	re, err := c.compile(pattern, flags)
	if err != nil || text == "" {
		return []string{""}, err
	}
	return re.Split(text, -1), nil
}
