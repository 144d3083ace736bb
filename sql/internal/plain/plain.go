// Package plain reads the rows of an INSERT that has only constants and parameters,
// with COPY's converters and without the engine. It takes a value only in the forms
// that they read just as the walk and the engine do. It gives no errors: what it does
// not take is left to the walk.
package plain

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/parquet-go/parquet-go"
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/internal/datetime"
	"github.com/dredge/dredge/internal/fewrows"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/sql/copyformat"
	"github.com/dredge/dredge/sql/translate"
)

// Reader is what values may depend on.
type Reader struct {
	Params []translate.Param
	// Dates reads as the walk does, and Now is the transaction's time.
	Dates datetime.Reader
	Now   time.Time
	// Parse reads a column's default.
	Parse func(expression string) (*pg.Node, error)
}

// Lists returns the rows of a statement that is INSERT … VALUES with few of them
// and nothing more, or else nil.
func Lists(stmt *pg.InsertStmt) []*pg.Node {
	source := stmt.GetSelectStmt().GetSelectStmt()
	if source == nil || len(source.ValuesLists) > fewrows.MaxRows ||
		source.WithClause != nil || source.SortClause != nil || source.LimitCount != nil || source.LimitOffset != nil || source.LockingClause != nil ||
		stmt.WithClause != nil || stmt.OnConflictClause != nil || stmt.ReturningList != nil || stmt.Override > pg.OverridingKind_OVERRIDING_NOT_SET {
		return nil
	}
	return source.ValuesLists
}

// Insert returns the rows that a statement with Lists adds to a table whose types are covered.
func (r *Reader) Insert(stmt *pg.InsertStmt, columns []catalog.Column) (rows fewrows.Rows, ok bool) {
	lists := Lists(stmt)
	width := len(lists[0].GetList().GetItems())
	if slices.ContainsFunc(lists, func(row *pg.Node) bool { return len(row.GetList().GetItems()) != width }) ||
		width > len(columns) || stmt.Cols != nil && width != len(stmt.Cols) {
		return nil, false
	}
	rows = make(fewrows.Rows, len(columns))
	for item := range width {
		i := item
		if stmt.Cols != nil {
			named := stmt.Cols[item].GetResTarget()
			i = slices.IndexFunc(columns, func(c catalog.Column) bool { return c.Name == named.Name && named.Indirection == nil })
		}
		if i < 0 || rows[i] != nil {
			return nil, false
		}
		rows[i] = make([]parquet.Value, len(lists))
		target := r.target(columns[i])
		for row, list := range lists {
			if rows[i][row], ok = target.value(list.GetList().Items[item]); !ok {
				return nil, false
			}
		}
	}
	return rows, r.AddDefaults(rows, len(lists), columns)
}

// AddDefaults fills the columns that have no values.
func (r *Reader) AddDefaults(rows fewrows.Rows, count int, columns []catalog.Column) bool {
	for i, c := range columns {
		if rows[i] != nil {
			continue
		}
		value, ok := r.target(c).byDefault()
		if !ok {
			return false
		}
		rows[i] = slices.Repeat([]parquet.Value{value}, count)
	}
	return true
}

// target is a column that is given values.
type target struct {
	*Reader
	column  catalog.Column
	convert func(string) (parquet.Value, error)
}

func (r *Reader) target(c catalog.Column) *target {
	return &target{r, c, copyformat.Converter(c.Type, &r.Dates)}
}

func (t *target) byDefault() (parquet.Value, bool) {
	if t.column.Default == "" {
		return parquet.NullValue(), true
	}
	node, err := t.Parse(t.column.Default)
	if err != nil || node.GetSetToDefault() != nil {
		return parquet.Value{}, false
	}
	return t.value(node)
}

func (t *target) value(node *pg.Node) (parquet.Value, bool) {
	if node.GetSetToDefault() != nil {
		return t.byDefault()
	}
	c, ok := t.constant(node)
	if !ok || !c.assignsTo(t.column.Type) {
		return parquet.Value{}, false
	}
	if c.null {
		return parquet.NullValue(), true
	}
	if !c.fitsItsType() || !t.unambiguous(c.text) {
		return parquet.Value{}, false
	}
	value, err := t.convert(c.text)
	return value, err == nil
}

// constant is a value in PostgreSQL's text form. Its kind is Null if it takes its column's.
type constant struct {
	kind  pgdata.Kind
	jsonb bool
	text  string
	null  bool
}

func (c constant) typed(t pgdata.Type) (_ constant, ok bool) {
	c.kind, c.jsonb = t.Kind, t.Declared == pgdata.OIDJSONB
	return c, t.Kind == pgdata.Null || fewrows.CoversType(t)
}

func (r *Reader) constant(node *pg.Node) (c constant, ok bool) {
	switch n := node.GetNode().(type) {
	case *pg.Node_AConst:
		return literal(n.AConst)
	case *pg.Node_ParamRef:
		i := int(n.ParamRef.Number) - 1
		if i < 0 || i >= len(r.Params) || r.Params[i].Void || r.Params[i].Large != nil {
			return c, false
		}
		if text := r.Params[i].Text; text != nil {
			return constant{text: *text}.typed(r.Params[i].Type)
		}
		return constant{null: true}.typed(r.Params[i].Type)
	case *pg.Node_TypeCast:
		if n.TypeCast.TypeName.Typmods != nil {
			return c, false
		}
		from, ok := r.constant(n.TypeCast.Arg)
		t, err := translate.Type(n.TypeCast.TypeName)
		to, covered := from.typed(t)
		// A decimal that is not PostgreSQL's plain numeric would round.
		exact := t.Kind != pgdata.Decimal || t.Equal(pgdata.Numeric())
		return to, ok && err == nil && covered && exact && to.kind != pgdata.Null && (from.kind == pgdata.Null || from == to)
	}
	if isNow(node) {
		return constant{kind: pgdata.TimestampTZ, text: r.Now.UTC().Format("2006-01-02 15:04:05.999999Z07")}, true
	}
	return c, false
}

func literal(node *pg.A_Const) (c constant, ok bool) {
	switch v := node.Val.(type) {
	case *pg.A_Const_Ival:
		return constant{kind: pgdata.Int32, text: strconv.Itoa(int(v.Ival.Ival))}, true
	case *pg.A_Const_Fval:
		if strings.Contains(v.Fval.Fval, ".") {
			return constant{kind: pgdata.Decimal, text: v.Fval.Fval}, true
		}
		return constant{kind: pgdata.Int64, text: v.Fval.Fval}, true
	case *pg.A_Const_Boolval:
		return constant{kind: pgdata.Bool, text: strconv.FormatBool(v.Boolval.Boolval)}, true
	case *pg.A_Const_Sval:
		return constant{text: v.Sval.Sval}, true
	}
	return constant{null: true}, node.Isnull
}

func isNow(node *pg.Node) bool {
	if call := node.GetFuncCall(); call != nil {
		return len(call.Funcname) == 1 && call.Funcname[0].GetString_().GetSval() == "now" && call.Args == nil &&
			!call.AggStar && call.AggFilter == nil && call.AggOrder == nil && call.Over == nil
	}
	return node.GetSqlvalueFunction().GetOp() == pg.SQLValueFunctionOp_SVFOP_CURRENT_TIMESTAMP
}

// assignsTo reports whether to assign the constant is to read its text as the column's type.
func (c constant) assignsTo(to pgdata.Type) bool {
	switch {
	case c.kind == pgdata.Null:
		return true
	case c.kind.Integer():
		return to.Kind.Integer() || to.Kind == pgdata.Decimal || to.Kind.Float()
	case c.kind == pgdata.Decimal:
		return to.Kind == pgdata.Decimal || to.Kind.Float()
	}
	return c.kind == to.Kind && c.jsonb == (to.Declared == pgdata.OIDJSONB)
}

// fitsItsType checks a number, whose column may take more than its own type does.
func (c constant) fitsItsType() bool {
	if c.kind.Integer() {
		_, err := strconv.ParseInt(c.text, 10, 8<<(c.kind-pgdata.Int8))
		return err == nil
	}
	return c.kind != pgdata.Decimal || isDecimal(c.text)
}

// isDecimal reports whether text is digits with a sign and a point at most, all of
// which a decimal can keep.
func isDecimal(text string) bool {
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	return whole != "" && len(whole)+len(fraction) <= pgdata.MaxPrecision && only(whole, digits) && only(fraction, digits)
}

const digits = "0123456789"

func only(text, set string) bool { return strings.TrimLeft(text, set) == "" }

// unambiguous reports whether text is in a form that the engine reads as the converter
// does. The engine never sees a user's text of the other types.
func (t *target) unambiguous(text string) bool {
	switch t.column.Type.Kind {
	case pgdata.Float32, pgdata.Float64:
		return only(text, digits+".eE+-")
	case pgdata.Decimal:
		return isDecimal(text)
	case pgdata.UUID:
		return len(text) == len("00000000-0000-0000-0000-000000000000") && uuid.Validate(text) == nil
	}
	return true
}
