package pgcatalog

import "strconv"

// utf8Encoding is PostgreSQL's number for UTF8.
const utf8Encoding = 6

func (c *Catalog) pgDatabase() []row {
	return []row{{
		"oid": databaseOID, "datname": c.Database, "datdba": oidOf(c.owner(0).ID), "encoding": utf8Encoding, "datlocprovider": "c",
		"datallowconn": true, "datconnlimit": -1, "dattablespace": defaultSpace, "datcollate": "C", "datctype": "C", "datacl": c.databaseACL(),
	}}
}

func (c *Catalog) pgTablespace() []row {
	return []row{{"oid": defaultSpace, "spcname": "pg_default", "spcowner": oidOf(c.owner(0).ID)}}
}

func (c *Catalog) pgSettings() (rows []row) {
	for _, s := range c.Settings() {
		if s.Custom {
			continue
		}
		_, err := strconv.Atoi(s.Default)
		rows = append(rows, row{
			"name": s.Name, "setting": s.Value, "boot_val": s.Default, "reset_val": s.Reset,
			"context": "user", "vartype": "string", "source": "default", "pending_restart": false,
		}.with(s.Fixed, "context", "internal").with(s.Value != s.Default, "source", "session").
			with(s.Default == "on" || s.Default == "off", "vartype", "bool").with(err == nil && s.Fixed, "vartype", "integer"))
	}
	return rows
}

func (c *Catalog) pgStatActivity() (rows []row) {
	waits := c.waits()
	for _, a := range c.Activities() {
		lock, waiting := waits[a.ProcessID]
		rows = append(rows, row{
			"datid": databaseOID, "datname": a.Database, "pid": a.ProcessID, "usesysid": oidOf(a.Role), "usename": a.User,
			"application_name": a.Application, "backend_start": a.BackendStart, "xact_start": a.TransactionStart,
			"query_start": a.QueryStart, "state_change": a.StateChange, "state": a.State, "query": a.Query, "backend_type": "client backend",
		}.with(waiting, "wait_event_type", "Lock").with(waiting, "wait_event", lock.lockType()))
	}
	return rows
}

func (c *Catalog) pgPreparedStatements() (rows []row) {
	for _, p := range c.Prepared() {
		types := []string{}
		for _, t := range p.Params {
			types = append(types, c.typeOf(t).sqlName)
		}
		rows = append(rows, row{"name": p.Name, "statement": p.Statement, "parameter_types": types, "from_sql": p.FromSQL})
	}
	return rows
}
