package tests

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/dredge/dredge/tests/testlake"
)

var pictures = flag.String("pictures", "", "a folder for reports of an empty, a generated and a 500-table lake, with their screenshots and PDFs")

func runReport(t *testing.T, args ...string) (string, error) {
	t.Helper()
	output, err := exec.Command(testlake.Binary(t), append([]string{"report"}, args...)...).CombinedOutput()
	return string(output), err
}

// writeReport has the role watcher write a report, and returns it.
func writeReport(t *testing.T, l *testlake.Lake, path string) string {
	t.Helper()
	if output, err := runReport(t, "--url", l.URL("watcher"), "--output", path); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	page, err := os.ReadFile(path)
	testlake.Must(t, err)
	return string(page)
}

// chromium opens a file in a browser that can reach no host, and returns what it prints.
func chromium(t *testing.T, path string, flags ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	home := t.TempDir()
	cmd := exec.CommandContext(ctx, testlake.Program(t, "chromium"), append(flags,
		"--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run", "--user-data-dir="+home,
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-extensions", "--disable-default-apps",
		"--disable-breakpad", "--disable-domain-reliability", "--metrics-recording-only", "--no-pings",
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND", "file://"+path)...)
	var log bytes.Buffer
	cmd.Env, cmd.Stderr = []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}, &log
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("chromium: %v\n%s", err, &log)
	}
	return string(output)
}

var (
	markup  = regexp.MustCompile(`(?s)<style>.*?</style>|<(?:"[^"]*"|[^>"])*>`)
	element = regexp.MustCompile(`<([a-zA-Z]\w*)`)
	outside = regexp.MustCompile(`\bsrc="|href="[^#]|url\(|@import`)
)

func wantWords(t *testing.T, page string, phrases ...string) {
	t.Helper()
	words := strings.Join(strings.Fields(html.UnescapeString(markup.ReplaceAllString(page, " "))), " ")
	for _, phrase := range phrases {
		if !strings.Contains(words, phrase) {
			t.Errorf("no %q in: %s", phrase, words)
		}
	}
}

const scriptTag = `<script>document.title='ran'</script><img src=x>`

func TestReport(t *testing.T) {
	t.Parallel()
	l := testlake.NewFaulty(t)
	l.SetClock(time.Date(2025, 3, 1, 12, 0, 0, 0, time.UTC))
	c, path := l.Start().Connect(), filepath.Join(l.Root, "report.html")
	c.Do(addMonitor+"; ALTER ROLE watcher SET default_transaction_read_only = on; CREATE USER guest PASSWORD '%s'", testlake.Password)
	if output, err := runReport(t, "--url", l.URL("guest"), "-o", "-"); err == nil || !strings.Contains(output, "needs membership of metastore_monitor") {
		t.Errorf("for a guest: %v\n%s", err, output)
	}
	wantWords(t, writeReport(t, l, path), "Stored 0 B in 0 tables", "no tables of files yet", "Nothing is held.", "None has been requested.")

	for _, sql := range []string{
		`CREATE TABLE "` + scriptTag + `" USING parquet AS SELECT 'Zanzibar' AS city`,
		"CREATE SCHEMA app; CREATE TABLE app.events USING parquet AS SELECT date '2025-01-01' + n AS at FROM generate_series(0, 59) n",
		"CREATE TABLE app.undated USING parquet AS SELECT 1 AS n",
		"CREATE TABLE loaded USING parquet AS SELECT n FROM generate_series(1, 7) n",
		"CREATE TABLE people USING parquet AS SELECT 'Zanzibar' AS city; CREATE TABLE kept USING parquet AS TABLE people",
		"SELECT metastore.create_tag(E'</td>audit\\u202e', 'kept'); DROP TABLE kept",
		"SELECT metastore.erase_rows('people', 'city = ''Zanzibar''', reference => '<b>T-1')",
		"SELECT metastore.set_option('retire_older_than', '30 days', 'app'), metastore.set_option('retire_by', 'at', 'app')",
		"SELECT metastore.set_option('retire_older_than', '1 day', table_name => 'loaded')",
		"SELECT metastore.set_option('checkpoint_cron', '0 3 * * *', 'app'), metastore.set_option('checkpoint_cron', 'CRON_TZ=Asia/Tokyo 30 9 * * MON', table_name => 'loaded')",
		"SELECT metastore.set_option('retain_last', 1), metastore.set_option('delete_older_than', '0 seconds')",
		"SELECT metastore.set_option('gc_enabled', 'false', table_name => 'people')",
		"SELECT metastore.expire_history()",
	} {
		c.Do("%s", sql)
	}
	freed, before := c.Int("SELECT sum(file_size_bytes) FROM metastore.deleted_files"), l.Server.Lake.Catalog.LastCommit()
	page := writeReport(t, l, path)
	if strings.Contains(page, "Zanzibar") || outside.MatchString(page) || l.Server.Lake.Catalog.LastCommit() != before {
		t.Errorf("the report has a value or an outside resource, or has changed the lake:\n%s", page)
	}
	shown := chromium(t, path, "--dump-dom")
	for _, name := range element.FindAllStringSubmatch(shown, -1) {
		if name[1] == "script" || name[1] == "img" {
			t.Errorf("a name became the element %s", name[1])
		}
	}
	wantWords(t, shown, "Retention report, 1 Mar 2025", `public."`+scriptTag+`"`, "public.kept dropped",
		fmt.Sprintf("1 Mar 2025: %s in 1 file", humanize.Bytes(uint64(freed))),
		"Removed 30 days after the date in their column “at”.", "Removed 1 day after they were loaded.",
		"Every day at 03:00 UTC.", "Every Monday at 09:30 Asia/Tokyo time.", "Only the current version is kept.",
		"app.events 2 Mar 2025, 03:00 31", "public.loaded 3 Mar 2025, 00:30 every row 7", `table app.undated has no column "at"`,
		"Nothing expires or is deleted in the table public.people.", `public.kept tag "</td>audit\u202e" 1`,
		"skipped public.people: legal hold", "1 <b>T-1 public.people 1 1 Mar 2025, 12:00 by postgres open waits for a scrub")

	// The scheduler does what the report said.
	l.Advance(15 * time.Hour)
	testlake.Eventually(t, "the checkpoint has run", func() bool { return c.Int("SELECT count(last_run) FROM metastore.schedule") > 0 })
	c.Want("29", "SELECT count(*) FROM app.events")

	c.Do("DROP TABLE app.undated; CREATE TABLE app.undated (n int) USING parquet")
	wantWords(t, writeReport(t, l, path), "options that are set for its schema are not shown")

	c.Do("CREATE SCHEMA marts; CREATE MATERIALIZED VIEW marts.totals AS SELECT 1 AS n; SELECT metastore.set_option('retire_older_than', '77 days', 'marts')")
	if strings.Contains(writeReport(t, l, path), "Removed 77 days") {
		t.Error("the report says that a schema's option retires the rows of a materialized view")
	}

	c.Do("SELECT metastore.set_option('orphan_older_than', '1 day')")
	testlake.Must(t, os.Remove(c.Do("SELECT path FROM metastore.list_files('loaded')")))
	wantWords(t, writeReport(t, l, path), "Next checkpoint Unknown", "the storage lacks a file that table public.loaded needs")
}

// The picture in the README is the top of generated.png.
func TestReportPictures(t *testing.T) {
	if *pictures == "" {
		t.Skip("needs -pictures")
	}
	l := testlake.New(t)
	l.SetClock(time.Date(2026, 1, 20, 9, 0, 0, 0, time.UTC))
	c := l.Start().Connect()
	take := func(name string) {
		path, err := filepath.Abs(filepath.Join(*pictures, name))
		testlake.Must(t, err)
		began := time.Now()
		writeReport(t, l, path+".html")
		t.Logf("%s took %s", name, time.Since(began))
		chromium(t, path+".html", "--screenshot="+path+".png", "--window-size=980,2800", "--hide-scrollbars")
		chromium(t, path+".html", "--print-to-pdf="+path+".pdf", "--no-pdf-header-footer")
	}
	c.Do(addMonitor)
	take("empty")
	generateWeeks(l, c)
	take("generated")
	c.Do(`CREATE TABLE "%s" USING parquet AS SELECT md5(n::text) FROM generate_series(1, 500000) n`, scriptTag)
	for n := c.Int("SELECT count(*) FROM metastore.tables"); n < 500; n++ {
		c.Do("CREATE TABLE web.sessions_of_a_customer_whose_name_is_rather_long_%03d USING parquet AS SELECT now() - n * interval '1 hour' AS at FROM generate_series(1, %[1]d) n", n)
	}
	take("large")
}

// generateWeeks loads a lake and applies its policy for six weeks.
func generateWeeks(l *testlake.Lake, c *testlake.Conn) {
	c.Do("CREATE SCHEMA web; CREATE SCHEMA sales")
	daily := map[string]int{"web.page_views": 24_000, "web.clicks": 11_000, "web.searches": 4_000, "sales.orders": 3_000, "sales.invoices": 1_500, "sales.leads": 2_000}
	for table := range daily {
		c.Do("CREATE TABLE %s (at timestamptz, customer int, token text) USING parquet", table)
	}
	c.Do(`SELECT metastore.set_option('retire_older_than', '14 days', 'web'), metastore.set_option('retire_by', 'at', 'web'),
		metastore.set_option('expire_older_than', '3 days'), metastore.set_option('delete_older_than', '2 days')`)
	for day := range 44 {
		busy := []int{10, 12, 11, 13, 6, 5, 9}[day%7] + day/8
		for table, rows := range daily {
			if day <= 37 || table != "sales.leads" {
				c.Do("INSERT INTO %s SELECT now() - n * interval '1 second', n %% 900, md5(n || '-%d') FROM generate_series(1, %d) n", table, day, rows*busy/10)
			}
		}
		switch day {
		case 22:
			c.Do("SELECT metastore.erase_rows('sales.orders', 'customer = 17', reference => 'DSR-2041')")
		case 33:
			c.Do("SELECT metastore.create_tag('february-audit', 'web.searches', expires_in => '90 days')")
		case 41:
			c.Do("SELECT metastore.create_tag('year-end', 'sales.invoices')")
			c.Do("SELECT metastore.erase_rows('sales.invoices', 'customer = 52', reference => 'DSR-2077')")
		case 42:
			c.Do("DROP TABLE sales.leads")
		}
		c.Do("SELECT metastore.checkpoint()")
		l.Advance(24*time.Hour + time.Second)
	}
	l.Advance(-16 * time.Hour)
	c.Do("SELECT metastore.set_option('checkpoint_cron', '0 10 * * *'), metastore.set_option('gc_enabled', 'false', table_name => 'sales.orders')")
}
