package functions

import (
	"context"

	"github.com/dredge/dredge/functions/lake"
)

// dialectParams declare what is otherwise guessed of a CSV or JSON file.
func dialectParams() []Param {
	return namedOnly(optional("delimiter", Text), optional("header", Flag), optional("skip_lines", Number), optional("null_string", Text),
		optional("encoding", Text), optional("decimal_comma", Flag), optional("date_order", Text))
}

func (c *Call) dialect() (d lake.Dialect, err error) {
	for _, p := range dialectParams() {
		if c.has(p.Name) && err == nil {
			err = d.Declare(p.Name, c.text(p.Name))
		}
	}
	return d, err
}

// input returns the files at the argument path.
func (c *Call) input(ctx context.Context, format lake.Format) (*lake.Input, error) {
	dialect, err := c.dialect()
	if err != nil {
		return nil, err
	}
	return c.Tx.FindInput(ctx, c.text("path"), format, dialect)
}

func readingFunctions() []*Function {
	reader := func(name, kind string, format lake.Format, params ...Param) *Function {
		return &Function{
			Name: name, Topic: topicTables, Params: append([]Param{required("path", Text)}, params...),
			Doc: "The rows of " + kind + " files, as `add_table` and `add_files` would load them. It is used in `FROM`, by whoever may load the path.",
			run: func(ctx context.Context, c *Call) (Result, error) {
				input, err := c.input(ctx, format)
				return Result{Input: input}, err
			},
		}
	}
	return []*Function{
		reader("read_parquet", "Parquet", lake.Parquet),
		reader("read_csv", "CSV", lake.CSV, dialectParams()...),
		reader("read_json", "JSON", lake.JSON, namedOnly(optional("encoding", Text), optional("date_order", Text))...),
	}
}
