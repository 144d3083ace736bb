package pgcatalog

import (
	"maps"
	"slices"
	"strings"
	"sync"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/duck"
)

// keywords asks the parser which of its tokens are words.
var keywords = sync.OnceValue(func() map[string]pg.KeywordKind {
	kinds := map[string]pg.KeywordKind{}
	for token := range pg.Token_value {
		word := strings.ToLower(strings.TrimSuffix(token, "_P"))
		if scan, err := pg.Scan(word); err == nil && len(scan.Tokens) == 1 && scan.Tokens[0].KeywordKind != pg.KeywordKind_NO_KEYWORD {
			kinds[word] = scan.Tokens[0].KeywordKind
		}
	}
	return kinds
})

// quote puts a name in double quotes if SQL needs them.
func quote(name string) string {
	if keywords()[name] > pg.KeywordKind_UNRESERVED_KEYWORD {
		return duck.Ident(name)
	}
	return catalog.QuoteName(name)
}

func (c *Catalog) pgKeywords() (rows []row) {
	categories := map[pg.KeywordKind][2]string{
		pg.KeywordKind_UNRESERVED_KEYWORD:     {"U", "unreserved"},
		pg.KeywordKind_COL_NAME_KEYWORD:       {"C", "unreserved (cannot be function or type name)"},
		pg.KeywordKind_TYPE_FUNC_NAME_KEYWORD: {"T", "reserved (can be function or type name)"},
		pg.KeywordKind_RESERVED_KEYWORD:       {"R", "reserved"},
	}
	for _, word := range slices.Sorted(maps.Keys(keywords())) {
		category := categories[keywords()[word]]
		rows = append(rows, row{"word": word, "catcode": category[0], "catdesc": category[1]})
	}
	return rows
}
