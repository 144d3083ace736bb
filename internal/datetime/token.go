package datetime

import (
	"strconv"
	"strings"
)

// shape is what a token looks like, whatever it turns out to mean.
type shape uint8

const (
	numberToken shape = iota // 12, 12.5
	clockToken               // 12:30:00.5
	joinedToken              // 2024-01-31, 31-jan-24, europe/paris, utc+3
	signedToken              // -08:00, +3
	wordToken                // jan, pm, -infinity
)

type token struct {
	shape shape
	text  string // in lower case
}

const (
	digits  = "0123456789"
	letters = "abcdefghijklmnopqrstuvwxyz"
	spaces  = " \t\n\r\f\v"

	maxText   = 256
	maxTokens = 25
)

func among(set string, text string, at int) bool {
	return at < len(text) && strings.IndexByte(set, text[at]) >= 0
}

// over returns the end of the run of a set's characters that begins at a position.
func over(set string, text string, at int) int {
	for among(set, text, at) {
		at++
	}
	return at
}

// tokenize splits text. A word that digits follow at once ends there if standsAlone says so.
func tokenize(text string, standsAlone func(word string) bool) (tokens []token, ok bool) {
	if text = strings.Trim(text, spaces); len(text) > maxText {
		return nil, false
	}
	for text = strings.ToLower(text); text != ""; {
		var sign string
		t, end := token{}, 0
		switch c := text[0]; {
		case among(digits, text, 0):
			t.shape, end = afterDigits(text)
		case c == '.':
			end = over(digits, text, 1)
		case among(letters, text, 0):
			t.shape, end = wordToken, over(letters, text, 0)
			if among("-/.", text, end) || among("+"+digits, text, end) && !standsAlone(text[:end]) {
				t.shape, end = joinedToken, over("+-/_.:"+digits+letters, text, end)
			}
		case c == '+' || c == '-':
			sign, text = text[:1], strings.TrimLeft(text[1:], spaces)
			t.shape, end = wordToken, over(letters, text, 0)
			if among(digits, text, 0) {
				t.shape, end = signedToken, over(":.-"+digits, text, 0)
			}
		case c > ' ' && c <= '~' || among(spaces, text, 0):
			text = text[1:]
			continue
		}
		if end == 0 || len(tokens) == maxTokens {
			return nil, false
		}
		t.text, text = sign+text[:end], text[end:]
		tokens = append(tokens, t)
	}
	return tokens, true
}

func afterDigits(text string) (shape, int) {
	end := over(digits, text, 0)
	switch {
	case among(":", text, end):
		return clockToken, over(":."+digits, text, end)
	case !among("-/.", text, end):
		return numberToken, end
	}
	separator := text[end : end+1]
	if !among(digits, text, end+1) {
		return joinedToken, over(separator+digits+letters, text, end)
	}
	end = over(digits, text, end+1)
	switch {
	case among(separator, text, end):
		return joinedToken, over(separator+digits, text, end)
	case separator == ".":
		return numberToken, end
	}
	return joinedToken, end
}

// whole reads digits that must fit in some number of bits.
func whole(text string, bits int) (int64, fault) {
	if text == "" || over(digits, text, 0) < len(text) {
		return 0, malformed
	}
	n, err := strconv.ParseInt(text, 10, bits)
	if err != nil {
		return 0, fieldOverflow
	}
	return n, sound
}

// nanosOf reads the digits after a point.
func nanosOf(fraction string) (nanos int64, f fault) {
	if over(digits, fraction, 0) < len(fraction) {
		return 0, malformed
	}
	for i := range 9 {
		nanos *= 10
		if i < len(fraction) {
			nanos += int64(fraction[i] - '0')
		}
	}
	return nanos, sound
}

// clock is a time of day, or the part of an interval that is written like one.
type clock struct{ hour, minute, second, nanos int64 }

// readClock reads H:M, H:M:S.F or M:S.F. With short, two bare numbers are minutes and seconds.
func readClock(text string, short bool) (c clock, f fault) {
	text, fraction, fractional := strings.Cut(text, ".")
	numbers := strings.Split(text, ":")
	if len(numbers) > 3 {
		return c, malformed
	}
	places := []*int64{&c.hour, &c.minute, &c.second}
	if len(numbers) == 2 && (short || fractional) {
		places = places[1:]
	}
	for i, number := range numbers {
		if number == "" && i > 0 {
			continue
		}
		if *places[i], f = whole(number, 64); f != sound {
			return c, f
		}
	}
	if c.nanos, f = nanosOf(fraction); f == sound && (c.minute > 59 || c.second > 60) {
		f = fieldOverflow
	}
	return c, f
}
