package pgfunc

import (
	"slices"
	"strconv"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/dredge/dredge/pgerr"
)

var numberPatterns = strings.Fields("9 0 . , D G L MI PL PR SG S V RN EEEE")

// picture is a template of to_char for numbers.
type picture struct {
	tokens      []token
	whole, post int // digits before and after the point
	// firstZero and lastZero are the digits between which zeros are always written.
	firstZero, lastZero int
	fill, point         bool
	sign                string // the pattern that places the minus sign, if any
	signLeads           bool
}

func readPicture(template string) (picture, error) {
	p := picture{tokens: tokenize(template, numberPatterns), firstZero: len(template), lastZero: -1}
	p.fill = strings.HasSuffix(strings.ToUpper(template), "FM")
	for _, t := range p.tokens {
		switch p.fill = p.fill || t.fill; t.pattern {
		case "0":
			p.firstZero, p.lastZero = min(p.firstZero, p.whole+p.post), p.whole+p.post
			fallthrough
		case "9":
			if p.point {
				p.post++
			} else {
				p.whole++
			}
		case ".", "D":
			if p.point {
				return p, pgerr.New(pgerr.SyntaxError, "multiple decimal points")
			}
			p.point = true
		case "S", "MI", "SG", "PR":
			p.sign, p.signLeads = t.pattern, p.whole+p.post == 0
		case "V", "RN", "EEEE":
			return p, pgerr.Unsupported("the number pattern %q", t.text)
		}
	}
	return p, nil
}

func formatNumber(text, template string, float string) (string, error) {
	p, err := readPicture(template)
	if err != nil {
		return "", err
	}
	n, err := decimal.NewFromString(text)
	if err != nil {
		return "", pgerr.Unsupported("to_char of %s", text)
	}
	significant, isFloat := map[string]int{"real": 6, "double": 15}[float]
	if isFloat {
		p.keepPlaces(max(significant-len(n.Abs().StringFixed(0)), 0))
	}
	digits, negative := n.Abs().StringFixed(int32(p.post)), n.Round(int32(p.post)).IsNegative()
	if isFloat {
		digits, negative = strconv.FormatFloat(n.Abs().InexactFloat64(), 'f', p.post, 64), n.IsNegative()
	}
	return p.write(digits, negative), nil
}

// keepPlaces drops the decimal places after the first n.
func (p *picture) keepPlaces(n int) {
	p.post = min(p.post, n)
	digits := 0
	p.tokens = slices.DeleteFunc(p.tokens, func(t token) bool {
		if t.pattern != "9" && t.pattern != "0" {
			return false
		}
		digits++
		return digits > p.whole+p.post
	})
}

// cells returns a character for each digit of the picture, with a space for one that is left out.
func (p picture) cells(whole, fraction string) []byte {
	if whole == "0" && p.post > 0 && (!p.fill || p.lastZero >= p.whole || strings.Trim(fraction, "0") != "") {
		whole = ""
	}
	if len(whole) > p.whole {
		return []byte(strings.Repeat("#", p.whole+p.post))
	}
	cells := []byte(strings.Repeat(" ", p.whole-len(whole)) + whole + fraction)
	for i := p.firstZero; i < p.whole-len(whole); i++ {
		cells[i] = '0'
	}
	for i := len(cells) - 1; p.fill && i >= p.whole && i > p.lastZero && cells[i] == '0'; i-- {
		cells[i] = ' '
	}
	return cells
}

func (p picture) write(digits string, negative bool) string {
	whole, fraction, _ := strings.Cut(digits, ".")
	cells := p.cells(whole, fraction)
	var out strings.Builder
	put := func(text string) {
		if text != " " || !p.fill {
			out.WriteString(text)
		}
	}
	signed := func(minus, plus string) {
		if negative {
			plus = minus
		}
		put(plus)
	}
	var begun bool
	begin := func() {
		switch {
		case begun:
		case p.sign == "":
			signed("-", " ")
		case p.sign == "PR":
			signed("<", " ")
		case p.sign == "S" && p.signLeads:
			signed("-", "+")
		}
		begun = true
	}
	for _, t := range p.tokens {
		switch t.pattern {
		case "9", "0":
			if cells[0] != ' ' {
				begin()
			}
			put(string(cells[:1]))
			cells = cells[1:]
		case ".", "D":
			if begin(); p.post > 0 {
				put(".")
			}
		case ",", "G":
			if begun {
				put(",")
			} else {
				put(" ")
			}
		case "MI":
			signed("-", " ")
		case "PL":
			signed(" ", "+")
		case "PR":
			signed(">", " ")
		case "S", "SG":
			if t.pattern == "SG" || !p.signLeads {
				signed("-", "+")
			}
		case "L": // the C locale has no currency
			out.WriteByte(' ')
		default:
			out.WriteString(t.text)
		}
		if !negative && !p.point {
			put(t.suffix(whole))
		}
	}
	return out.String()
}

// parseNumber is to_number: it reads as many digits as the picture has.
func parseNumber(text, template string) (string, error) {
	p, err := readPicture(template)
	if err != nil {
		return "", err
	}
	digits := func(part string, most int) string {
		part = strings.Map(func(r rune) rune {
			if r < '0' || r > '9' {
				return -1
			}
			return r
		}, part)
		return part[:min(len(part), most)]
	}
	whole, fraction, _ := strings.Cut(text, ".")
	if whole, fraction = digits(whole, len(whole)), digits(fraction, p.post); whole+fraction == "" {
		return "", pgerr.New(pgerr.InvalidTextRepresentation, "invalid input syntax for type numeric: %q", text)
	}
	if len(whole) > p.whole {
		return "", pgerr.New(pgerr.NumericOutOfRange, "%q has more digits than %q", text, template)
	}
	sign := ""
	if strings.Contains(text, "-") || p.sign == "PR" && strings.Contains(text, "<") {
		sign = "-"
	}
	return sign + "0" + whole + "." + fraction + "0", nil
}

// divide rounds a quotient to a scale, half away from zero.
func divide(dividend, divisor, scale string) (string, error) {
	a, err := decimal.NewFromString(dividend)
	if err != nil {
		return "", err
	}
	b, err := decimal.NewFromString(divisor)
	if err != nil {
		return "", err
	}
	if b.IsZero() {
		return "", pgerr.New(pgerr.DivisionByZero, "division by zero")
	}
	digits, err := strconv.ParseInt(scale, 10, 8)
	return a.DivRound(b, int32(digits)).String(), err
}
