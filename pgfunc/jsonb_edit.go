package pgfunc

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dredge/dredge/pgerr"
)

// change is what is done at the end of a path.
type change uint8

const (
	replace change = iota
	replaceOrAdd
	insertBefore
	insertAfter
	remove
)

// edited decodes an object or an array, changes it and writes it again.
func edited(text string, edit func(document any) (any, error)) (Text, error) {
	document, err := decode(text)
	if err != nil {
		return Text{}, err
	}
	if !opens(text, '{') && !opens(text, '[') {
		return Text{}, pgerr.New(pgerr.InvalidParameterValue, "cannot change or delete a part of a scalar")
	}
	document, err = edit(document)
	return Text{Value: string(appendJSON(nil, document, ""))}, err
}

func editAtPath(text, path, newText string, how change) (Text, error) {
	item, err := decode(newText)
	if err != nil {
		return Text{}, err
	}
	return edited(text, func(document any) (any, error) { return how.at(document, textsOf(path), item) })
}

func (how change) at(document any, path []Text, item any) (_ any, err error) {
	if len(path) == 0 {
		return document, nil
	}
	if path[0].Null {
		return nil, pgerr.New(pgerr.NullNotAllowed, "a path element is null")
	}
	step, last := path[0].Value, len(path) == 1
	switch d := document.(type) {
	case map[string]any:
		switch old, found := d[step]; {
		case !last && found:
			d[step], err = how.at(old, path[1:], item)
		case !last, how == replace && !found:
		case how == remove:
			delete(d, step)
		case found && how >= insertBefore:
			err = pgerr.New(pgerr.InvalidParameterValue, "cannot replace existing key")
		default:
			d[step] = item
		}
	case []any:
		n, invalid := strconv.ParseInt(strings.TrimLeft(step, jsonSpace), 10, 32)
		if invalid != nil {
			return nil, pgerr.New(pgerr.InvalidTextRepresentation, "a path element is not an integer: %q", step)
		}
		i := int(n)
		if i < 0 {
			i += len(d)
		}
		switch found := i >= 0 && i < len(d); {
		case !last && found:
			d[i], err = how.at(d[i], path[1:], item)
		case !last, !found && (how == replace || how == remove):
		case how == remove:
			document = slices.Delete(d, i, i+1)
		case found && how == insertAfter:
			document = slices.Insert(d, i+1, item)
		case found && how != insertBefore:
			d[i] = item
		default:
			document = slices.Insert(d, min(max(i, 0), len(d)), item)
		}
	}
	return document, err
}

// withoutKeys removes members from an object, or strings from an array.
func withoutKeys(text, keys string) (Text, error) {
	return edited(text, func(document any) (any, error) {
		for _, key := range textsOf(keys) {
			switch d := document.(type) {
			case map[string]any:
				if !key.Null {
					delete(d, key.Value)
				}
			case []any:
				document = slices.DeleteFunc(d, func(item any) bool { return !key.Null && item == key.Value })
			}
		}
		return document, nil
	})
}

func withoutIndex(text, index string) (Text, error) {
	if opens(text, '{') {
		return Text{}, pgerr.New(pgerr.InvalidParameterValue, "cannot delete from object using integer index")
	}
	return edited(text, func(document any) (any, error) { return remove.at(document, []Text{{Value: index}}, nil) })
}

// orderKey gives text whose bytes compare as the jsonb does.
func orderKey(text string) (Text, error) {
	document, err := decode(text)
	if array, ok := document.([]any); ok && len(array) == 0 {
		return Text{}, nil // by itself it comes before everything
	}
	return Text{Value: string(appendKey(nil, document))}, err
}

func appendKey(key []byte, document any) []byte {
	switch d := document.(type) {
	case string:
		return append(hex.AppendEncode(append(key, 'b'), []byte(d)), '.')
	case json.Number:
		return appendNumberKey(append(key, 'c'), string(d))
	case bool:
		return strconv.AppendBool(append(key, 'd'), d)
	case []any:
		key = fmt.Appendf(key, "e%08x", len(d))
		for _, item := range d {
			key = appendKey(key, item)
		}
		return key
	case map[string]any:
		key = fmt.Appendf(key, "f%08x", len(d))
		for _, name := range slices.SortedFunc(maps.Keys(d), shortFirst) {
			key = appendKey(appendKey(key, name), d[name])
		}
		return key
	}
	return append(key, 'a')
}

// appendNumberKey writes the sign, the magnitude and the digits, the last two turned round for a negative number.
func appendNumberKey(key []byte, text string) []byte {
	text, negative := strings.CutPrefix(strings.ToLower(text), "-")
	mantissa, power, _ := strings.Cut(text, "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return append(key, '1')
	}
	exponent, _ := strconv.ParseInt(power, 10, 32)
	size := fmt.Sprintf("%011d%s", int64(len(digits)-len(fraction))+exponent+1e10, strings.TrimRight(digits, "0"))
	if !negative {
		return append(key, "2"+size+"."...)
	}
	return append(key, "0"+strings.Map(func(digit rune) rune { return '9' - digit + '0' }, size)+"~"...)
}
