package translate

import (
	"github.com/dredge/dredge/duck"
)

// uuidFunctions is those of the extensions pgcrypto and uuid-ossp. They go by their
// names in any schema, since that of an extension is the user's choice.
var uuidFunctions = map[string][]form{
	"gen_random_uuid":    randomUUID,
	"uuid_generate_v4":   randomUUID,
	"uuid_generate_v1":   timeUUID,
	"uuid_generate_v1mc": timeUUID,
	"uuid_generate_v3":   hashedUUID("md5", "3"),
	"uuid_generate_v5":   hashedUUID("sha1", "5"),
	"uuid_nil":           one(is(uuid, "'00000000-0000-0000-0000-000000000000'")),
	"uuid_ns_dns":        namespaceUUID("0"),
	"uuid_ns_url":        namespaceUUID("1"),
	"uuid_ns_oid":        namespaceUUID("2"),
	"uuid_ns_x500":       namespaceUUID("4"),
}

var randomUUID = one(is(uuid, "gen_random_uuid()").with(hasVolatile))

// timeUUID counts tenths of a microsecond from 1582. Its clock sequence and node are random.
var timeUUID = one(is(uuid, `regexp_replace(printf('%015x', epoch_us(now()) * 10 + 122192928000000000), '(.{3})(.{4})(.{8})', '\3-\2-1\1-') || `+
	`right(CAST(gen_random_uuid() AS VARCHAR), 17)`).with(hasVolatile))

func namespaceUUID(digit string) []form {
	return one(is(uuid, "'6ba7b81"+digit+"-9dad-11d1-80b4-00c04fd430c8'"))
}

func hashedUUID(hash, version string) []form {
	return one(written(func(_ *walker, args []value) value {
		digest := derive(expand(hash+"(unhex(replace(CAST($1 AS VARCHAR), '-', '')) || encode($2))", args...), text.typ, args...)
		digits := "$1[1:12] || '" + version + "' || $1[14:16] || translate($1[17], '01234567cdef', '89ab89ab89ab') || $1[18:32]"
		return derive(duck.Cast(expand(digits, digest), uuid.typ), uuid.typ, digest)
	}, uuid, text))
}
