package storage_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/dredge/dredge/storage"
	"github.com/dredge/dredge/storage/storagetest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openDisk(t testing.TB, scratch string) *storage.Disk {
	t.Helper()
	disk, err := storage.OpenDisk(t.TempDir(), scratch)
	must(t, err)
	return disk
}

func put(ctx context.Context, store storage.Store, key storage.Key) error {
	upload, err := storagetest.Stage(store, key)
	if err != nil {
		return err
	}
	return store.Put(ctx, []storage.Upload{upload})
}

// touch tries every way to reach an object, and returns the errors by name.
func touch(ctx context.Context, disk *storage.Disk, key storage.Key) map[string]error {
	errs := map[string]error{
		"Put":    put(ctx, disk, key),
		"Create": disk.Create(ctx, key, nil),
		"Delete": disk.Delete(ctx, []storage.Key{key})[0],
	}
	_, errs["Read"] = disk.Read(ctx, key)
	_, errs["Stat"] = storage.Describe(ctx, disk, key)
	return errs
}

func listError(ctx context.Context, disk *storage.Disk, folder storage.Key) (all error) {
	for _, err := range disk.List(ctx, folder) {
		all = errors.Join(all, err)
	}
	return all
}

func TestDisk(t *testing.T) {
	storagetest.Run(t, func(t *testing.T) storage.Store { return openDisk(t, "") })
}

func TestScratchOnAnotherFileSystem(t *testing.T) {
	scratch, err := os.MkdirTemp("/dev/shm", "dredge")
	if err != nil {
		t.Skip("no second file system:", err)
	}
	t.Cleanup(func() { must(t, os.RemoveAll(scratch)) })
	storagetest.Run(t, func(t *testing.T) storage.Store { return openDisk(t, scratch) })
	checkPutNeverReplaces(t, openDisk(t, scratch))
}

func TestPutNeverReplaces(t *testing.T) { checkPutNeverReplaces(t, openDisk(t, "")) }

func checkPutNeverReplaces(t *testing.T, disk *storage.Disk) {
	must(t, disk.Create(t.Context(), "t/f", []byte("first")))
	if err := put(t.Context(), disk, "t/f"); !errors.Is(err, fs.ErrExist) {
		t.Errorf("Put on a taken key: %v", err)
	}
	content, err := disk.Read(t.Context(), "t/f")
	if files := storagetest.Files(t, disk, "t"); err != nil || string(content) != "first" || len(files) != 1 {
		t.Errorf("left %q, %v, and files %q", content, err, files)
	}
}

func TestRelativeFoldersAreRefused(t *testing.T) {
	for _, paths := range [][2]string{{"", ""}, {"d", ""}, {t.TempDir(), "tmp"}} {
		if _, err := storage.OpenDisk(paths[0], paths[1]); !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("OpenDisk(%q): %v", paths, err)
		}
	}
}

func TestMissingRoot(t *testing.T) {
	ctx, root := t.Context(), filepath.Join(t.TempDir(), "volume", "lake")
	disk, err := storage.OpenDisk(root, t.TempDir())
	must(t, err)
	check := func() {
		errs := touch(ctx, disk, "t/f")
		errs["Replace"] = disk.Replace(ctx, "t/f", nil)
		errs["Prune"] = disk.Prune(ctx, []storage.Key{"t"})
		errs["List"] = listError(ctx, disk, "t")
		for op, err := range errs {
			if !errors.Is(err, storage.ErrNoRoot) || errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%s: %v", op, err)
			}
		}
		if _, err := os.Lstat(root); err == nil {
			t.Error("the root was created")
		}
	}
	check()
	must(t, storage.MakeRoot(root))
	must(t, storage.MakeRoot(root))
	storagetest.Fill(t, disk, "t/f")
	must(t, os.Rename(root, root+".away"))
	check()
	must(t, os.Rename(root+".away", root))
	must(t, disk.Delete(ctx, []storage.Key{"t/f"})[0])
	for _, err := range disk.Delete(ctx, []storage.Key{"t/f", "no/folder/f"}) {
		if !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("deleting what is gone: %v", err)
		}
	}
}

func TestLinksAndSpecialFilesAreLeftAlone(t *testing.T) {
	ctx, disk, outside := t.Context(), openDisk(t, ""), openDisk(t, "")
	storagetest.Fill(t, disk, "t/real/f")
	storagetest.Fill(t, outside, "f")
	must(t, os.Mkdir(outside.URI("empty"), 0o700))
	must(t, os.Symlink(outside.URI(""), disk.URI("t/out")))
	must(t, os.Symlink("real", disk.URI("t/in")))
	must(t, os.Symlink("absent", disk.URI("t/dangling")))
	must(t, os.Symlink(outside.URI("f"), disk.URI("t/file")))
	must(t, syscall.Mkfifo(disk.URI("t/pipe"), 0o600))

	for _, key := range []storage.Key{"t/out/f", "t/out/new/f", "t/in/f", "t/dangling/f", "t/pipe/f", "t/file", "t/dangling", "t/pipe", "t/real"} {
		errs := touch(ctx, disk, key)
		if key.Dir() != "t" {
			errs["Replace"] = disk.Replace(ctx, key, nil)
			errs["List"] = listError(ctx, disk, key.Dir())
		}
		for op, err := range errs {
			if err == nil || errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%s(%q): %v", op, key, err)
			}
		}
	}
	must(t, disk.Prune(ctx, []storage.Key{"t/out", "t/out/empty"}))

	want := map[storage.Key]storage.EntryKind{
		"t/real": storage.Folder, "t/real/f": storage.File, "t/out": storage.Other, "t/in": storage.Other,
		"t/dangling": storage.Other, "t/file": storage.Other, "t/pipe": storage.Other,
	}
	if os.WriteFile(disk.URI("t/\xff"), nil, 0o600) == nil { // macOS refuses the name
		want["t/\xff"] = storage.Other
	}
	for entry, err := range disk.List(ctx, "t") {
		if kind, ok := want[entry.Key]; err != nil || !ok || kind != entry.Kind {
			t.Errorf("listed %+v, %v", entry, err)
		}
		delete(want, entry.Key)
	}
	if len(want) > 0 {
		t.Errorf("not listed: %v", want)
	}
	_, err := os.Stat(outside.URI("empty"))
	must(t, err)
	content, err := outside.Read(ctx, "f")
	if err != nil || string(content) != "f" || !slices.Equal(storagetest.Files(t, outside, ""), []storage.Key{"f"}) {
		t.Errorf("the folder outside changed: %q, %v", content, err)
	}
}

func TestPruneRacingWrites(t *testing.T) {
	disk := openDisk(t, "")
	ctx, stop := context.WithCancel(t.Context())
	var writers, others sync.WaitGroup
	others.Go(func() {
		for ctx.Err() == nil {
			if err := disk.Prune(t.Context(), []storage.Key{"s/t/p", storage.ScratchFolder}); err != nil {
				t.Error(err)
			}
		}
	})
	others.Go(func() {
		for ctx.Err() == nil {
			if err := listError(t.Context(), disk, "s"); err != nil {
				t.Error(err)
			}
		}
	})
	for w := range 2 {
		writers.Go(func() {
			key := storage.Key(fmt.Sprint("s/t/p/", w))
			for range 50 {
				remove := func() error { return disk.Delete(ctx, []storage.Key{key})[0] }
				if err := errors.Join(put(ctx, disk, key), remove(), disk.Create(ctx, key, nil), remove()); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	stop()
	others.Wait()
}
