package storage_test

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/dredge/dredge/storage"
	"github.com/dredge/dredge/storage/storagetest"
)

func numberedKeys(round, count int) []storage.Key {
	keys := make([]storage.Key, count)
	for i := range keys {
		keys[i] = storage.Key(fmt.Sprintf("public/t/dredge-%018d%018d.parquet", round, i))
	}
	return keys
}

func BenchmarkPut(b *testing.B) {
	for _, count := range []int{1, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			disk := openDisk(b, "")
			for round := 0; b.Loop(); round++ {
				b.StopTimer()
				var uploads []storage.Upload
				for _, key := range numberedKeys(round, count) {
					upload, err := storagetest.Stage(disk, key)
					must(b, err)
					uploads = append(uploads, upload)
				}
				b.StartTimer()
				must(b, disk.Put(b.Context(), uploads))
			}
		})
	}
}

func BenchmarkDelete(b *testing.B) {
	keys := numberedKeys(0, 10_000)
	run := func(name string, remove func(*testing.B, *storage.Disk) []error) {
		b.Run(name, func(b *testing.B) {
			disk := openDisk(b, "")
			for b.Loop() {
				b.StopTimer()
				storagetest.Fill(b, disk, keys...)
				b.StartTimer()
				must(b, errors.Join(remove(b, disk)...))
			}
		})
	}
	run("Disk", func(b *testing.B, disk *storage.Disk) []error { return disk.Delete(b.Context(), keys) })
	run("os.Remove", func(_ *testing.B, disk *storage.Disk) []error {
		outcomes := make([]error, len(keys))
		var group sync.WaitGroup
		for worker := range 32 {
			group.Go(func() {
				for i := worker; i < len(keys); i += 32 {
					outcomes[i] = os.Remove(disk.URI(keys[i]))
				}
			})
		}
		group.Wait()
		return outcomes
	})
}

func BenchmarkList(b *testing.B) {
	const count = 1_000_000
	disk := openDisk(b, "")
	var original string
	for i, key := range numberedKeys(0, count) {
		// Links are quicker to make than files, but a file can have only so many.
		if i%10_000 == 0 {
			storagetest.Fill(b, disk, key)
			original = disk.URI(key)
		} else {
			must(b, os.Link(original, disk.URI(key)))
		}
	}
	for b.Loop() {
		must(b, listError(b.Context(), disk, "public"))
	}
}
