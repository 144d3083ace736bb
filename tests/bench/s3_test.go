package bench

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/dredge/dredge/storage"
	"github.com/dredge/dredge/storage/s3/s3test"
	"github.com/dredge/dredge/tests/testlake"
)

const s3Objects = 10_000

// BenchmarkS3 measures a table of 10,000 small files on a MinIO on loopback.
func BenchmarkS3(b *testing.B) {
	s3test.Isolate()
	minio, sources := s3test.MinIO(b), testlake.New(b)
	content, err := os.ReadFile(sources.Parquet("one.parquet", "SELECT range AS n FROM range(100)"))
	testlake.Must(b, err)
	for i := range s3Objects {
		sources.Write(fmt.Sprintf("in/%d.parquet", i), string(content))
	}
	c := testlake.Spawn(b, sources.Dir).Connect()
	c.Do("SELECT metastore.add_storage('s3', 's3://lake/dredge', endpoint => '%s', path_style => true)", minio.URL)
	for table, where := range map[string]string{"remote": "s3", "nearby": "default"} {
		c.Do("SELECT metastore.add_table('%[1]s', '%[2]s', '%[3]s/one.parquet'), metastore.add_files('%[1]s', '%[3]s/in')", table, where, sources.Root)
	}
	report := func(name string, work, base time.Duration) {
		b.ReportMetric(work.Seconds(), "s-"+name)
		b.ReportMetric(float64(work)/float64(base), "x-"+name)
	}

	report("warm-query", median(5, func() { c.Do("SELECT sum(n) FROM remote") }), median(5, func() { c.Do("SELECT sum(n) FROM nearby") }))
	report("orphan-scan", median(3, func() { c.Want("0", "SELECT metastore.remove_orphan_files('remote')") }),
		median(3, func() { listBucket(b, minio, "dredge/") }))

	plain := minio.Open(b, "plain")
	testlake.Must(b, inParallel(16, s3Objects, func(i int) error { return plain.Replace(b.Context(), storage.Key("t/"+strconv.Itoa(i)), content) }))
	batches := slices.Collect(slices.Chunk(listBucket(b, minio, "plain/"), 1000))
	c.Do("SELECT metastore.expire_snapshot(now(), 'remote')")
	report("sweep", median(1, func() { c.Want(strconv.Itoa(s3Objects), "SELECT metastore.delete_expired_files()") }), median(1, func() {
		testlake.Must(b, inParallel(4, len(batches), func(i int) error {
			answer, err := minio.Client.DeleteObjects(b.Context(), &s3.DeleteObjectsInput{Bucket: new(s3test.Bucket), Delete: &types.Delete{Objects: batches[i]}})
			if err == nil && len(answer.Errors) > 0 {
				err = errors.New(*answer.Errors[0].Code)
			}
			return err
		}))
	}))
	b.ReportMetric(0, "ns/op")
}

func listBucket(b *testing.B, server *s3test.Server, prefix string) (objects []types.ObjectIdentifier) {
	for pages := s3.NewListObjectsV2Paginator(server.Client, &s3.ListObjectsV2Input{Bucket: new(s3test.Bucket), Prefix: &prefix}); pages.HasMorePages(); {
		page, err := pages.NextPage(b.Context())
		testlake.Must(b, err)
		for _, object := range page.Contents {
			objects = append(objects, types.ObjectIdentifier{Key: object.Key})
		}
	}
	return objects
}
