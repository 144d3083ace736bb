package wire

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/pgerr"
)

// What a Describe or Close message can name.
const (
	statementObject = 'S'
	portalObject    = 'P'
)

func convertOIDs[To, From ~uint32](from []From) []To {
	to := make([]To, len(from))
	for i, oid := range from {
		to[i] = To(oid)
	}
	return to
}

func (c *conn) parse(body []byte) error {
	var m pgproto3.Parse
	if err := decode(body, &m, &m.Name, &m.Query); err != nil {
		return err
	}
	return c.call(func(ctx context.Context) error {
		if err := c.session.Parse(ctx, m.Name, m.Query, convertOIDs[pgdata.OID](m.ParameterOIDs)); err != nil {
			return err
		}
		return c.out.send(&pgproto3.ParseComplete{})
	})
}

func (c *conn) bind(body []byte) error {
	var m pgproto3.Bind
	if err := decode(body, &m, &m.DestinationPortal, &m.PreparedStatement); err != nil {
		return err
	}
	formats, err := parseFormats(m.ParameterFormatCodes)
	if err != nil {
		return err
	}
	results, err := parseFormats(m.ResultFormatCodes)
	if err != nil {
		return err
	}
	if len(formats) > 1 && len(formats) != len(m.Parameters) {
		return raised{violation("bind message has %d parameter formats but %d parameters", len(formats), len(m.Parameters))}
	}
	params := make([]pgdata.Param, len(m.Parameters))
	for i, data := range m.Parameters {
		params[i].Data = slices.Clip(data)
		if len(formats) > 0 {
			params[i].Format = formats[min(i, len(formats)-1)]
		}
	}
	return c.call(func(ctx context.Context) error {
		if err := c.session.Bind(ctx, m.DestinationPortal, m.PreparedStatement, params, results); err != nil {
			return err
		}
		return c.out.send(&pgproto3.BindComplete{})
	})
}

func parseFormats(codes []int16) ([]pgdata.Format, error) {
	var formats []pgdata.Format
	for _, code := range codes {
		format := pgdata.Format(code)
		if format != pgdata.TextFormat && format != pgdata.BinaryFormat {
			return nil, raised{pgerr.New(pgerr.InvalidParameterValue, "unsupported format code: %d", code)}
		}
		formats = append(formats, format)
	}
	return formats, nil
}

func (c *conn) describe(body []byte) error {
	var m pgproto3.Describe
	if err := decode(body, &m, &m.Name); err != nil {
		return err
	}
	return c.call(func(ctx context.Context) (err error) {
		var shape pgdata.Shape
		switch m.ObjectType {
		case statementObject:
			var params []pgdata.OID
			if params, shape.Columns, err = c.session.DescribeStatement(ctx, m.Name); err == nil {
				err = c.out.send(&pgproto3.ParameterDescription{ParameterOIDs: convertOIDs[uint32](params)})
			}
		case portalObject:
			shape, err = c.session.DescribePortal(ctx, m.Name)
		default:
			err = raised{violation("invalid DESCRIBE message subtype %d", m.ObjectType)}
		}
		switch {
		case err != nil:
			return err
		case shape.Columns == nil:
			return c.out.send(&pgproto3.NoData{})
		}
		return c.out.send(rowDescription(shape))
	})
}

func (c *conn) execute(body []byte) error {
	var m pgproto3.Execute
	if err := decode(body, &m, &m.Portal); err != nil {
		return err
	}
	// Waiting is safe: a client may expect no answer until it sends Flush or Sync.
	last, err := c.in.syncFollows()
	if err != nil {
		return err
	}
	return c.call(func(ctx context.Context) error {
		if cause := c.cancelled.Load(); cause != nil {
			return raised{*cause}
		}
		suspended, err := c.session.Execute(ctx, m.Portal, max(int(int32(m.MaxRows)), 0), last)
		if err != nil || !suspended {
			return err
		}
		return c.out.send(&pgproto3.PortalSuspended{})
	})
}

func (c *conn) close(body []byte) error {
	var m pgproto3.Close
	if err := decode(body, &m, &m.Name); err != nil {
		return err
	}
	return c.call(func(context.Context) error {
		switch m.ObjectType {
		case statementObject:
			c.session.CloseStatement(m.Name)
		case portalObject:
			c.session.ClosePortal(m.Name)
		default:
			return raised{violation("invalid CLOSE message subtype %d", m.ObjectType)}
		}
		return c.out.send(&pgproto3.CloseComplete{})
	})
}
