package plpgsql

import (
	"slices"
	"strings"
	"testing"

	"github.com/dredge/dredge/pgerr"
)

const everyStatement = `<< top >> DECLARE a CONSTANT int NOT NULL := 1 ; r record ; c t . c % TYPE ; BEGIN
	r . x := 2 ; IF a THEN NULL ; ELSIF b THEN RETURN ; ELSE PERFORM 1 ; END IF ; CASE a WHEN 1 , 2 THEN COMMIT ; END CASE ;
	<< l >> FOR i IN REVERSE 3 .. 1 BY 2 LOOP EXIT l WHEN a ; END LOOP l ; FOR r IN SELECT 1 LOOP CONTINUE ; END LOOP ;
	FOR a , b IN EXECUTE 'x' USING 1 LOOP END LOOP ; FOREACH a IN ARRAY b LOOP END LOOP ; WHILE ( a ) LOOP END LOOP ;
	INSERT INTO t SELECT 1 RETURNING x INTO STRICT a ; EXECUTE 'x' INTO a USING 1 ; GET DIAGNOSTICS a = ROW_COUNT ; ASSERT a , 'm' ;
	RAISE NOTICE '%' , a USING HINT = 'h' ; EXCEPTION WHEN SQLSTATE '22012' OR OTHERS THEN RAISE ; END top`

// A block that is cut short, or has a word left out or put in another's place, is read or refused as the user's fault.
func TestParseSurvivesDamage(t *testing.T) {
	if _, err := parse(everyStatement); err != nil {
		t.Fatal(err)
	}
	words := strings.Fields(everyStatement)
	for i := range words {
		for _, damaged := range [][]string{words[:i], slices.Concat(words[:i], words[i+1:]), slices.Concat(words[:i], []string{words[i*7%len(words)]}, words[i+1:])} {
			body := strings.Join(damaged, " ")
			if _, err := parse(body); err != nil && !strings.HasPrefix(string(pgerr.From(err).Code), "42") && !pgerr.Is(err, pgerr.FeatureNotSupported) {
				t.Errorf("%s: %v", body, err)
			}
		}
	}
	if _, err := parse(strings.Repeat("BEGIN ", 100_000)); !pgerr.Is(err, pgerr.StatementTooComplex) {
		t.Errorf("deep nesting gave %v", err)
	}
}
