package translate

import (
	"slices"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// unify converts values, in place, to the one type that a construct gives them,
// and returns it.
func (w *walker) unify(construct string, values []value) pgdata.Type {
	t, sure := w.commonOf(construct, values)
	if t.Kind == pgdata.Null && sure {
		t = pgdata.Text.Type()
	}
	for i, v := range values {
		if v.isNull() {
			continue
		}
		values[i] = w.adopt(v, t)
	}
	if !sure {
		return pgdata.Type{}
	}
	// A literal may have more digits than its neighbours.
	if wider, _ := w.commonOf(construct, values); wider.Kind != pgdata.Null && !wider.Equal(t) {
		t = wider
	}
	if slices.ContainsFunc(values, func(v value) bool { return v.known() && v.Type.Length != t.Length }) {
		t.Length = 0
	}
	for i, v := range values {
		values[i] = w.convert(v, t)
	}
	return t
}

// commonOf returns the common type of the values whose types are known, and
// whether all the others are untyped.
func (w *walker) commonOf(construct string, values []value) (t pgdata.Type, sure bool) {
	sure = true
	for _, v := range values {
		switch {
		case v.untyped:
		case !v.known():
			sure = false
		case t.Kind == pgdata.Null:
			t = v.Type
		default:
			both, ok := common(t, v.Type)
			if !ok {
				w.failf(nowhere, pgerr.DatatypeMismatch, "%s types %s and %s cannot be matched", construct, label(t), label(v.Type))
			}
			if both.Kind == pgdata.Null {
				return both, false
			}
			t = both
		}
	}
	return t, sure
}

// common returns the type that holds the values of two known types. It is of
// kind Null where that is left to the engine.
func common(a, b pgdata.Type) (t pgdata.Type, ok bool) {
	switch f := familyOf(a); {
	case a.IsReg() && b.Kind.Integer() || a.Kind.Integer() && b.IsReg():
		return oidType, true
	case f != familyOf(b) || !a.SameEnum(b):
		return t, false
	case f == lists:
		t, ok = common(a.Elem(), b.Elem())
		return listOf(t), ok
	case a.Equal(b):
		if a.Declared != b.Declared || a.Length != b.Length {
			a.Declared, a.Length = 0, 0
			a = computed(a)
		}
		return a, true
	case f == numbers:
		return commonNumber(a, b), true
	case f == times:
		return pgdata.TimeTZ.Type(), true
	case f != instants:
		return t, true
	case a.Kind == pgdata.TimestampTZ || b.Kind == pgdata.TimestampTZ:
		return pgdata.TimestampTZ.Type(), true
	case a.Kind == pgdata.TimestampNS || b.Kind == pgdata.TimestampNS:
		return pgdata.TimestampNS.Type(), true
	}
	return pgdata.Timestamp.Type(), true
}

func commonNumber(a, b pgdata.Type) pgdata.Type {
	switch {
	case a.Kind == pgdata.Float64 || b.Kind == pgdata.Float64:
		return pgdata.Float64.Type()
	case a.Kind.Float() || b.Kind.Float():
		return pgdata.Float32.Type()
	case a.Kind.Integer() && b.Kind.Integer():
		k := pgdata.Int16
		for integerBits(k) < max(integerBits(a.Kind), integerBits(b.Kind)) {
			k++
		}
		return k.Type()
	}
	a, b = asDecimal(a), asDecimal(b)
	return keepingScale(max(wholeDigits(a), wholeDigits(b)), int(max(a.Scale, b.Scale)), a, b)
}

// roomFor returns the type for a computed decimal. One that would need more
// digits than there are keeps its scale, up to that of an unconstrained
// numeric: the engine reports an overflow, but would round in silence.
func roomFor(whole, fraction int) pgdata.Type {
	if whole+fraction > pgdata.MaxPrecision {
		fraction = min(fraction, max(pgdata.NumericScale, pgdata.MaxPrecision-whole))
		whole = pgdata.MaxPrecision - fraction
	}
	return decimalWith(whole, fraction)
}

func wholeDigits(t pgdata.Type) int { return int(t.Precision - t.Scale) }

// asDecimal returns the decimal type that holds an integer type, or a decimal type itself.
func asDecimal(t pgdata.Type) pgdata.Type {
	if t.Kind == pgdata.Decimal {
		return t
	}
	return decimalWith(integerBits(t.Kind)*30103/100000+1, 0) // log10(2) digits for each bit
}
