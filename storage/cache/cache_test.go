package cache_test

import (
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dredge/dredge/storage"
	"github.com/dredge/dredge/storage/cache"
	"github.com/dredge/dredge/storage/storagetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func object(letter rune) storage.Object {
	return storage.Object{Key: storage.Key(letter), Size: 1, Checksum: crc32.ChecksumIEEE([]byte{byte(letter)})}
}

// filled returns a store whose objects a, b and c each hold their name.
func filled(t *testing.T) storage.Store {
	disk, err := storage.OpenDisk(t.TempDir(), t.TempDir())
	must(t, err)
	storagetest.Fill(t, disk, "a", "b", "c")
	return disk
}

func fetch(t *testing.T, store storage.Store, letter rune) string {
	t.Helper()
	paths, release, err := store.Fetch(t.Context(), []storage.Object{object(letter)})
	must(t, err)
	release()
	return paths[0]
}

func wantCopies(t *testing.T, store storage.Store, want string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(store.Scratch(), "*"))
	must(t, err)
	var got []string
	for _, path := range paths {
		content, err := os.ReadFile(path)
		must(t, err)
		got = append(got, string(content))
	}
	if slices.Sort(got); strings.Join(got, "") != want {
		t.Errorf("the copies are %q, want %q", got, want)
	}
}

func TestShedSparesWhatIsInUse(t *testing.T) {
	c := cache.New(100)
	store, elsewhere := c.Wrap(filled(t)), c.Wrap(filled(t))
	fetch(t, elsewhere, 'a')
	_, release, err := store.Fetch(t.Context(), []storage.Object{object('a')})
	must(t, err)
	defer release()
	fetch(t, store, 'b')
	fetch(t, store, 'c')
	c.Shed(store.Scratch(), 1)
	wantCopies(t, store, "ac")
	c.Shed(store.Scratch(), 100)
	wantCopies(t, store, "a")
	wantCopies(t, elsewhere, "a")
}

func TestRestore(t *testing.T) {
	broken := errors.New("broken")
	for _, test := range []struct {
		limit        int64
		wanted, want string
		failure      error
	}{
		{limit: 3, wanted: "abca", want: "abc"},
		{limit: 3, wanted: "cd", want: "c"},
		{limit: 3, wanted: "a", want: "a", failure: broken},
		{limit: 2, wanted: "abc", want: "ac"},
		{limit: 0, wanted: "abc", want: ""},
	} {
		disk := filled(t)
		earlier := cache.New(3).Wrap(disk)
		for hours, letter := range "cab" {
			used := time.Now().Add(-time.Duration(hours) * time.Hour)
			must(t, os.Chtimes(fetch(t, earlier, letter), used, used))
		}
		c := cache.New(test.limit)
		err := c.Restore([]string{disk.Scratch(), disk.Scratch(), disk.Scratch() + "/absent"}, func(keep func(storage.Store, storage.Object)) error {
			for _, letter := range test.wanted {
				keep(disk, object(letter))
			}
			return test.failure
		})
		if !errors.Is(err, test.failure) {
			t.Errorf("%+v: %v", test, err)
		}
		wantCopies(t, disk, test.want)
		must(t, errors.Join(c.Wrap(disk).Delete(t.Context(), []storage.Key{"a", "b", "c"})...))
		wantCopies(t, disk, "")
	}
}

func TestDeleteFailsWhileTheCopyStays(t *testing.T) {
	store := cache.New(3).Wrap(filled(t))
	path := fetch(t, store, 'a')
	// Not even root can unlink a folder that has content.
	obstacle := filepath.Join(path, "obstacle")
	must(t, errors.Join(os.Remove(path), os.MkdirAll(obstacle, 0o700)))
	if err := store.Delete(t.Context(), []storage.Key{"a"})[0]; err == nil || !strings.Contains(err.Error(), "cached copy") {
		t.Errorf("got %v", err)
	}
	must(t, os.Remove(obstacle))
	store.Delete(t.Context(), []storage.Key{"a"})
	wantCopies(t, store, "")
}
