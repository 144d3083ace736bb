package tests

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dredge/dredge/storage/s3/s3test"
	"github.com/dredge/dredge/tests/testlake"
)

func TestStalledDownloadIsTriedAgain(t *testing.T) {
	t.Parallel()
	server, l := s3test.Fake(t), testlake.New(t)
	l.Config.Lake.StallTimeout = time.Second
	c, second := l.Start().Connect(), l.Connect()
	c.Do(addS3, "s3", "a", server.URL)
	c.Do("CREATE TABLE t USING parquet WITH (storage = 's3') AS SELECT generate_series(1, 100) AS n")
	var downloads atomic.Int64
	stalled := make(chan struct{})
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasSuffix(r.URL.Path, ".parquet") || r.Method != http.MethodGet || downloads.Add(1) > 1 {
			next.ServeHTTP(w, r)
			return
		}
		whole := httptest.NewRecorder()
		next.ServeHTTP(whole, r)
		maps.Copy(w.Header(), whole.Header())
		_, _ = w.Write(whole.Body.Next(whole.Body.Len() / 2))
		_ = http.NewResponseController(w).Flush()
		close(stalled)
		<-r.Context().Done()
	})
	erased := background(c, "SELECT metastore.erase_rows('t', 'n = 100')")
	<-stalled
	second.Want("4950", "SELECT sum(n) FROM t WHERE n < 100")
	if code := <-erased; code != "" {
		t.Errorf("the erasure gave %s", code)
	}
	c.Want("4950", "SELECT sum(n) FROM t")
}

func TestS3ThatHidesItsVersioning(t *testing.T) {
	t.Parallel()
	server := s3test.Fake(t)
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Query().Has("versioning") {
			s3test.Refuse(w, http.StatusForbidden, "AccessDenied")
		} else {
			next.ServeHTTP(w, r)
		}
	})
	_, c := onS3(t, server)
	c.Noticed("WARNING", "cannot tell")
	queueOnS3(c, 2)
	c.Want("2", "SELECT metastore.delete_expired_files()")
	c.Noticed("WARNING", "cannot tell")
}

func TestTimeoutDoesNotWaitForAStalledStore(t *testing.T) {
	t.Parallel()
	server := s3test.Fake(t)
	_, c := onS3(t, server)
	c.Do("CREATE TABLE t (n int) USING parquet WITH (storage = 's3')")
	c.Do("BEGIN; INSERT INTO t VALUES (1); SET LOCAL statement_timeout = 500")
	recovered := make(chan struct{})
	var abandoned atomic.Bool
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodGet {
			next.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		select {
		case <-recovered:
			if r.Method != http.MethodPut {
				r.Body = io.NopCloser(bytes.NewReader(body))
				next.ServeHTTP(w, r)
			}
		case <-r.Context().Done():
			if r.Method != http.MethodPut {
				abandoned.Store(true)
			}
		}
	})
	c.Fails("57014", "INSERT INTO t VALUES (2)")
	c.Do("ROLLBACK")
	close(recovered)
	if abandoned.Load() {
		t.Fatal("the rollback waited until its delete had timed out")
	}
	testlake.Eventually(t, "the first file is removed", func() bool { return objects(t, server) == 0 })
}
