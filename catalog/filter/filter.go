// Package filter describes what a query needs of a table's rows, in a form that
// can be tested against the bounds of a file.
package filter

// Op is a test of a column, or a way to combine conditions.
type Op uint8

// The operators.
const (
	Always Op = iota // any row may be needed
	And
	Or
	Equal // to any one of Values
	Less
	LessOrEqual
	Greater
	GreaterOrEqual
	IsNull
	IsNotNull
)

// Period is a unit of the calendar, in the session's zone.
type Period uint8

// The periods, from the shortest.
const (
	Exact Period = iota // no period, but the value itself
	Minute
	Hour
	Day
	Week
	Month
	Quarter
	Year
)

// String returns the period as date_trunc knows it.
func (p Period) String() string {
	return [...]string{"", "minute", "hour", "day", "week", "month", "quarter", "year"}[p]
}

// Condition is true of every row that can affect a query's result. It may be
// true of other rows too. The zero Condition admits every row.
type Condition struct {
	Op     Op
	Column string
	// Values are DuckDB expressions that refer to no row and do not vary, written
	// just as the query compares the column with them.
	Values []string
	// Key, if set, is the sort key of the only one of Values in the column's type, which holds it exactly.
	Key   string
	Terms []Condition // of And and Or
	// Period says that what is compared is the beginning of the period in which the
	// column lies. The column and Values are then dates or timestamps.
	Period Period
}

// Rename returns the condition with each column under its name in a map.
func (c Condition) Rename(names map[string]string) Condition {
	terms := make([]Condition, len(c.Terms))
	for i, term := range c.Terms {
		terms[i] = term.Rename(names)
	}
	c.Column, c.Terms = names[c.Column], terms
	return c
}
