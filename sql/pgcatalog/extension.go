package pgcatalog

// Language is the extension that is always there.
const Language = "plpgsql"

// languageExtension is its OID, which is below those that a dump includes.
const languageExtension oid = 13999

// extensions is those that can be created.
var extensions = [...]struct{ name, version, offers string }{
	{"pgcrypto", "1.3", "gen_random_uuid"},
	{Language, "1.0", "DO blocks"},
	{"uuid-ossp", "1.1", "functions that make UUIDs"},
}

// Offers returns what Dredge has of an extension, or nothing.
func Offers(extension string) string {
	for _, e := range extensions {
		if e.name == extension {
			return e.offers
		}
	}
	return ""
}

func (c *Catalog) pgExtension() (rows []row) {
	for _, e := range extensions {
		r := row{"extname": e.name, "extowner": oidOf(c.owner(0).ID), "extversion": e.version, "oid": languageExtension, "extnamespace": systemSchemaOID}
		if created := c.Definitions.ExtensionNamed(e.name); created != nil {
			r["oid"], r["extrelocatable"] = oidOf(created.ID), true
			r.with(created.Schema != 0, "extnamespace", oidOf(created.Schema))
		} else if e.name != Language {
			continue
		}
		rows = append(rows, r)
	}
	return rows
}

func (c *Catalog) pgAvailableExtensions() (rows []row) {
	for _, e := range extensions {
		r := row{"name": e.name, "default_version": e.version, "comment": e.offers}
		rows = append(rows, r.with(e.name == Language || c.Definitions.ExtensionNamed(e.name) != nil, "installed_version", e.version))
	}
	return rows
}
