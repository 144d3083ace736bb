package sql

import (
	"unsafe"

	"github.com/dredge/dredge/duck"
	"github.com/dredge/dredge/functions/lake"
	"github.com/dredge/dredge/pgdata"
	"github.com/dredge/dredge/sql/translate"
)

// rank says how soon the statement is stopped if the catalog's memory runs short.
// An admin's call of a function that changes the lake is how space is freed.
func (x *execution) rank() duck.Rank {
	switch {
	case !x.byAdmin():
		return duck.Ordinary
	case x.session.callsOf(x.statement).changing == 0:
		return duck.Favoured
	}
	return duck.Vital
}

func (x *execution) byAdmin() bool { return x.tx.Lake.Catalog.Definitions().IsAdmin(x.tx.Role) }

// apart reports whether what has been translated runs away from the catalog's memory.
// Small statements stay, so that they work when large ones have taken all they may.
func (x *execution) apart() bool {
	return !x.readsEngine && (x.scannedRows > fewRows || x.walk.Generates())
}

// conn returns the connection for a query that has been translated.
func (x *execution) conn() (*duck.Conn, error) {
	if x.apart() {
		return x.tx.Conn().Apart()
	}
	return x.tx.Conn(), nil
}

// shortQuery is too short to spell out thousands of rows.
const shortQuery = 8 << 10

// writing runs work that writes the rows of a translated query to a lake table.
func (x *execution) writing(query string, work func() (int64, error)) (int64, error) {
	switch {
	case x.apart():
		x.tx.Source = lake.FilesAlone
	case !x.readsEngine && len(query) < shortQuery:
		x.tx.Source = lake.FewRows
	}
	defer func() { x.tx.Source = lake.AnyRows }()
	return work()
}

// largeParam is the size from which a text or a bytea is not written into the SQL.
const largeParam = 64 << 10

// bindLarge gives a parameter its value without a copy, if it is large and of such a type.
func bindLarge(p *translate.Param, value pgdata.Param) (bound bool, err error) {
	if len(value.Data) < largeParam {
		return false, nil
	}
	data, text := value.Data, unsafe.String(&value.Data[0], len(value.Data))
	switch oid := p.Type.OID(); {
	case oid == pgdata.OIDText || oid == pgdata.OIDVarchar:
		p.Text, err = &text, pgdata.CheckText(text)
	case oid != pgdata.OIDBytea:
		return false, nil
	case value.Format == pgdata.TextFormat:
		if err := pgdata.CheckText(text); err != nil {
			return false, err
		}
		data, err = pgdata.ParseBytea(text)
	}
	if err != nil {
		return false, err
	}
	p.Large = duck.NewLarge(data)
	return true, nil
}

// valueSize returns the bytes of a parameter, of which a bytea in hex sends twice as many.
func valueSize(t pgdata.Type, value pgdata.Param) int {
	const hex = `\x`
	if t.Kind == pgdata.Blob && value.Format == pgdata.TextFormat && len(value.Data) > len(hex) && string(value.Data[:len(hex)]) == hex {
		return (len(value.Data) - len(hex)) / 2
	}
	return len(value.Data)
}
