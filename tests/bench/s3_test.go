package bench

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/dredge/dredge/storage"
	"github.com/dredge/dredge/storage/s3/s3test"
	"github.com/dredge/dredge/tests/testlake"
)

const s3Objects = 10_000

// BenchmarkS3 measures a table of 10,000 small files on a MinIO on loopback.
func BenchmarkS3(b *testing.B) {
	minio, sources := s3test.MinIO(b), testlake.New(b)
	content, err := os.ReadFile(sources.Parquet("one.parquet", "SELECT range AS n FROM range(100)"))
	testlake.Must(b, err)
	for i := range s3Objects {
		sources.Write(fmt.Sprintf("in/%d.parquet", i), string(content))
	}
	server := testlake.Spawn(b, sources.Dir)
	c := server.Connect()
	c.Do("SELECT metastore.add_storage('s3', 's3://lake/dredge', endpoint => '%s', path_style => true)", minio.URL)
	load := func(table string) { c.Do("SELECT metastore.add_files('%s', '%s/in')", table, sources.Root) }
	for table, where := range map[string]string{"remote": "s3", "nearby": "default"} {
		c.Do("SELECT metastore.add_table('%s', '%s', '%s/one.parquet')", table, where, sources.Root)
		load(table)
	}
	syncDisk(b)
	compare := func(runs int, work, baseline func()) sample {
		return sample{took(median(runs, work)), took(median(runs, baseline)), peakMB(server)}
	}

	measure(b, "s3_warm_query", s3Objects, target{1.2, "disk"}, func(*testing.B) sample {
		return compare(3, func() { c.Do("SELECT sum(n) FROM remote") }, func() { c.Do("SELECT sum(n) FROM nearby") })
	})
	measure(b, "s3_find_orphans", s3Objects, target{1.5, "listing"}, func(b *testing.B) sample {
		return compare(1, func() { c.Want("0", "SELECT metastore.remove_orphan_files('remote')") }, func() { listBucket(b, minio, "dredge/") })
	})
	measure(b, "s3_sweep", s3Objects, target{1.2, "4 batches at once"}, func(b *testing.B) sample {
		if c.Int("SELECT count(*) FROM remote") == 0 {
			load("remote")
		}
		plain := minio.Open(b, "plain")
		testlake.Must(b, inParallel(16, s3Objects, func(i int) error { return plain.Replace(b.Context(), storage.Key("t/"+strconv.Itoa(i)), content) }))
		batches := slices.Collect(slices.Chunk(listBucket(b, minio, "plain/"), 1000))
		c.Do("SELECT metastore.expire_snapshot(now(), 'remote')")
		syncDisk(b)
		return compare(1, func() { c.Want(strconv.Itoa(s3Objects), "SELECT metastore.delete_expired_files()") }, func() {
			testlake.Must(b, inParallel(4, len(batches), func(i int) error {
				answer, err := minio.Client.DeleteObjects(b.Context(), &s3.DeleteObjectsInput{Bucket: new(s3test.Bucket), Delete: &types.Delete{Objects: batches[i]}})
				if err == nil && len(answer.Errors) > 0 {
					err = errors.New("the baseline's delete failed")
				}
				return err
			}))
		})
	})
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
