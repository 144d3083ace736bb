package plpgsql

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/sql/translate"
)

// scope is the variables of a block, a loop or a handler.
type scope struct {
	label     string
	variables []*variable
	// held is the size of a loop's rows.
	held int
}

type variable struct {
	translate.Variable
	constant, notNull bool
	// record says that it takes the columns of whatever row it is given.
	record bool
}

// enter opens a scope, and returns the function that closes it.
func (r *run) enter(s *scope) (leave func()) {
	r.scopes = append(r.scopes, s)
	return func() { r.scopes = r.scopes[:len(r.scopes)-1] }
}

// room returns how many more bytes the block may hold.
func (r *run) room() int {
	room := maxBytes
	for _, s := range r.scopes {
		room -= s.held
		for _, v := range s.variables {
			room -= Size(v.Param)
			for _, field := range v.Fields {
				room -= Size(field.Param)
			}
		}
	}
	return room
}

// find returns the variable with which a dotted name begins, and the rest of the name.
func (r *run) find(name []string) (*variable, []string) {
	for _, s := range slices.Backward(r.scopes) {
		for _, v := range s.variables {
			switch {
			case v.Name == name[0] && (len(name) == 1 || v.record || v.Fields != nil):
				return v, name[1:]
			case len(name) > 1 && s.label == name[0] && v.Name == name[1]:
				return v, name[2:]
			}
		}
	}
	return nil, nil
}

// part returns the variable itself, or the field that the rest of a name gives.
func (v *variable) part(rest []string) (*translate.Variable, error) {
	switch {
	case len(rest) == 0:
		return &v.Variable, nil
	case v.record && v.Fields == nil:
		return nil, pgerr.New(pgerr.NotInPrerequisiteState, "record %q is not assigned yet", v.Name)
	}
	i := slices.IndexFunc(v.Fields, func(f translate.Variable) bool { return f.Name == rest[0] })
	if i < 0 || len(rest) > 1 {
		return nil, pgerr.New(pgerr.UndefinedColumn, "record %q has no field %q", v.Name, strings.Join(rest, "."))
	}
	return &v.Fields[i], nil
}

// lookUp is a translate.Variables.
func (r *run) lookUp(name []string) (*translate.Variable, error) {
	v, rest := r.find(name)
	if v == nil {
		return nil, nil
	}
	return v.part(rest)
}

// target is the dotted name of what is assigned to.
type target []string

func (r *run) assignable(t target) (*variable, *translate.Variable, error) {
	v, rest := r.find(t)
	switch {
	case v == nil:
		return nil, nil, pgerr.New(pgerr.SyntaxError, "%q is not a known variable", strings.Join(t, "."))
	case v.constant:
		return nil, nil, pgerr.New(errorInAssignment, "variable %q is declared CONSTANT", v.Name)
	}
	part, err := v.part(rest)
	return v, part, err
}

func (r *run) assign(t target, value Value) error {
	v, part, err := r.assignable(t)
	if err != nil {
		return err
	}
	return r.store(v, part, value)
}

func (r *run) store(v *variable, part *translate.Variable, value Value) (err error) {
	if part == &v.Variable && (v.record || v.Fields != nil) {
		return pgerr.Unsupported("assigning a value to a whole record").WithHint("Use SELECT ... INTO, or assign to its fields.")
	}
	if value.Text == nil && v.notNull {
		return pgerr.New(pgerr.NullNotAllowed, "null value cannot be assigned to variable %q declared NOT NULL", v.Name)
	}
	if value, err = r.session.Convert(value, part.Type); err != nil {
		return err
	}
	part.Text = value.Text
	if r.room() < 0 {
		part.Text = nil
		return ErrTooLarge
	}
	return nil
}

// assignRow gives a row to one record, or its values to variables. What it lacks is NULL.
func (r *run) assignRow(targets []target, columns []pgdata.Column, row []Value) error {
	at := func(i int) Value {
		if i < len(row) {
			return row[i]
		}
		return Value{}
	}
	v, part, err := r.assignable(targets[0])
	if err != nil {
		return err
	}
	if len(targets) == 1 && part == &v.Variable && (v.record || v.Fields != nil) {
		if v.record {
			v.Fields = fieldsOf(columns)
		}
		for i := 0; i < len(v.Fields) && err == nil; i++ {
			err = r.store(v, &v.Fields[i], at(i))
		}
		return err
	}
	for i := 0; i < len(targets) && err == nil; i++ {
		err = r.assign(targets[i], at(i))
	}
	return err
}

func fieldsOf(columns []pgdata.Column) []translate.Variable {
	fields := make([]translate.Variable, len(columns))
	for i, c := range columns {
		fields[i].Name, fields[i].Type = c.Name, c.Type
	}
	return fields
}

// declaration is a line of DECLARE.
type declaration struct {
	variable
	typeName string
	// like is the name before %TYPE or %ROWTYPE, and copies says which.
	like    []string
	copies  string
	initial expression
}

func (p *parser) declaration() (d declaration) {
	d.Name, d.constant = p.name(), p.accept("constant")
	p.refuse(p.is("alias"), "ALIAS")
	p.refuse(p.is("cursor", "refcursor", "scroll", "no"), "a cursor in a DO block")
	d.record = p.is("record")
	start := p.at
	d.typeName = p.until(";", ":=", "=", "default", "not", "%")
	if p.is("%") {
		p.at = start
		d.like = p.target()
		p.expect("%")
		if d.copies = p.peek().word; !p.accept("type") {
			p.expect("rowtype")
		}
	}
	if d.notNull = p.accept("not"); d.notNull {
		p.expect("null")
	}
	if p.accept(":=", "=", "default") {
		d.initial = p.expression(";")
	}
	p.expect(";")
	return d
}

// declare adds a variable to the innermost scope.
func (r *run) declare(d declaration) (err error) {
	v := &d.variable
	switch {
	case d.record:
	case d.copies == "rowtype":
		var columns []pgdata.Column
		columns, err = r.session.Columns(d.like)
		v.Fields = fieldsOf(columns)
	case d.copies == "type":
		v.Type, err = r.typeOf(d.like)
	default:
		v.Type, err = r.session.Type(d.typeName)
	}
	var initial Value
	if err == nil && d.initial != "" {
		initial, err = r.value(d.initial)
	}
	if err == nil && (d.initial != "" || d.notNull) {
		err = r.store(v, &v.Variable, initial)
	}
	innermost := r.scopes[len(r.scopes)-1]
	innermost.variables = append(innermost.variables, v)
	return err
}

// typeOf returns the type of a variable, or of a table's column.
func (r *run) typeOf(name []string) (pgdata.Type, error) {
	text := strings.Join(name, ".")
	if v, err := r.lookUp(name); v != nil || err != nil {
		return cmp.Or(v, &translate.Variable{}).Type, err
	}
	last := len(name) - 1
	if last == 0 {
		return pgdata.Type{}, pgerr.New(pgerr.SyntaxError, "invalid type name %q", text+"%TYPE")
	}
	columns, err := r.session.Columns(name[:last])
	for _, c := range columns {
		if c.Name == name[last] {
			return c.Type, nil
		}
	}
	return pgdata.Type{}, cmp.Or(err, error(pgerr.New(pgerr.UndefinedColumn, "column %s does not exist", text)))
}
