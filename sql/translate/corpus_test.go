package translate

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// TestCorpusIsComplete keeps a function from being allowed without ever being
// compared with PostgreSQL's.
func TestCorpusIsComplete(t *testing.T) {
	paths, err := filepath.Glob("../../tests/testdata/differential/*.sql")
	if err != nil {
		t.Fatal(err)
	}
	var corpus strings.Builder
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		corpus.Write(content)
	}
	used := map[string]bool{"similar_to_escape": strings.Contains(corpus.String(), "SIMILAR TO")}
	for _, word := range regexp.MustCompile(`\w+|[-+*/<>=~!@#%^&|?]+`).FindAllString(corpus.String(), -1) {
		used[strings.ToLower(word)] = true
	}
	for _, list := range []map[string][]form{scalars, aggregates, orderedSets, windowFunctions, setReturning, operators, prefixes} {
		for name := range list {
			if !used[name] {
				t.Errorf("the differential corpus never uses %s", name)
			}
		}
	}
}
