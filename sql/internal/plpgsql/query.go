package plpgsql

import (
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

func (p *parser) isAssignment() bool {
	start := p.at
	defer func() { p.at = start }()
	for p.isName() {
		p.at++
		if !p.accept(".") {
			return p.is(":=", "=", "[")
		}
	}
	return false
}

func (p *parser) assignment() statement {
	t := p.target()
	p.refuse(p.is("["), "assigning to an element of an array")
	p.expect(":=", "=")
	e := p.expression(";")
	return func(r *run) error {
		value, err := r.value(e)
		if err != nil {
			return err
		}
		return r.assign(t, value)
	}
}

// into is an INTO clause. It has no targets if there is none.
type into struct {
	targets []target
	strict  bool
}

func (p *parser) into() into {
	strict := p.accept("strict")
	return into{list(p, p.target), strict}
}

// take gives the targets a statement's first row. With single, it may have no other.
func (i into) take(r *run, result Result, single bool) error {
	switch {
	case i.targets == nil:
		return nil
	case result.Columns == nil:
		return pgerr.New(pgerr.SyntaxError, "INTO used with a command that cannot return data")
	case result.Count == 0 && i.strict:
		return pgerr.New(noDataFound, "query returned no rows")
	case result.Count == 0:
		return r.assignRow(i.targets, result.Columns, nil)
	case result.Count > 1 && (i.strict || single):
		return pgerr.New(tooManyRows, "query returned more than one row").WithHint("Make sure the query returns a single row, or use LIMIT 1.")
	}
	return r.assignRow(i.targets, result.Columns, result.Rows[0])
}

// query reads a statement of SQL, which may have an INTO clause anywhere.
func (p *parser) query() statement {
	var clause into
	sql := p.until("into", ";")
	for p.accept("into") {
		if before := p.tokens[p.at-2].word; before == "insert" || before == "merge" || clause.targets != nil {
			sql += " INTO"
		} else {
			clause = p.into()
		}
		if !p.is(";") {
			sql += " " + p.until("into", ";")
		}
	}
	node := p.sql(sql)
	changes := node.GetInsertStmt() != nil || node.GetUpdateStmt() != nil || node.GetDeleteStmt() != nil || node.GetMergeStmt() != nil
	return func(r *run) error {
		result, err := r.query(sql, 1)
		if err != nil {
			return err
		}
		if changes || node.GetSelectStmt() != nil {
			r.found.Param = truth(result.Count > 0)
		}
		r.rowCount = result.Count
		if result.Columns != nil && clause.targets == nil && node.GetCallStmt() == nil {
			return pgerr.New(pgerr.SyntaxError, "query has no destination for result data").
				WithHint("If you want to discard the results of a SELECT, use PERFORM instead.")
		}
		return clause.take(r, result, changes)
	}
}

func (p *parser) perform() statement {
	e := p.expression(";")
	return func(r *run) error {
		result, err := r.query("SELECT "+string(e), 0)
		if err == nil {
			r.found.Param, r.rowCount = truth(result.Count > 0), result.Count
		}
		return err
	}
}

// dynamic is what follows EXECUTE.
type dynamic struct {
	sql    expression
	params []expression
}

func (d dynamic) run(r *run, keep int) (Result, error) {
	sql, err := r.required(d.sql, pgdata.Text, "query string argument of EXECUTE")
	if err != nil {
		return Result{}, err
	}
	params, err := r.values(d.params)
	if err != nil {
		return Result{}, err
	}
	return r.session.Run(Query{SQL: sql, Params: params, Keep: keep, Room: r.room()})
}

func (p *parser) execute() statement {
	var clause into
	d := dynamic{sql: p.expression("into", "using", ";")}
	for !p.is(";") {
		if clause.targets == nil && p.accept("into") {
			clause = p.into()
		} else {
			p.expect("using")
			d.params = p.expressions("into", ";")
		}
	}
	return func(r *run) error {
		result, err := d.run(r, 1)
		if err != nil {
			return err
		}
		r.rowCount = result.Count
		return clause.take(r, result, false)
	}
}
