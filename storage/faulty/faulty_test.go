package faulty_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/dredge/dredge/storage"
	"github.com/dredge/dredge/storage/faulty"
	"github.com/dredge/dredge/storage/storagetest"
)

var errInjected = errors.New("injected")

func openDisk(t *testing.T, keys ...storage.Key) storage.Store {
	disk, err := storage.OpenDisk(t.TempDir(), "")
	if err != nil {
		t.Fatal(err)
	}
	storagetest.Fill(t, disk, keys...)
	return disk
}

func TestAQuietHookChangesNothing(t *testing.T) {
	storagetest.Run(t, func(t *testing.T) storage.Store {
		return faulty.Wrap(openDisk(t), func(context.Context, faulty.Call) error { return nil })
	})
}

func TestFailureBeforeAndAfter(t *testing.T) {
	for _, after := range []bool{false, true} {
		disk := openDisk(t)
		store := faulty.Wrap(disk, func(_ context.Context, call faulty.Call) error {
			if call.Op == faulty.Create && call.After == after {
				return errInjected
			}
			return nil
		})
		err := store.Create(t.Context(), "f", nil)
		if written := len(storagetest.Files(t, disk, "")) == 1; !errors.Is(err, errInjected) || written != after {
			t.Errorf("after=%v: %v, written=%v", after, err, written)
		}
	}
}

func TestDeleteStopsAfterTheFourth(t *testing.T) {
	keys := []storage.Key{"1", "2", "3", "4", "5", "6"}
	disk := openDisk(t, keys...)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	outcomes := faulty.Wrap(disk, func(_ context.Context, call faulty.Call) error {
		if call.Keys[0] == "2" {
			return errInjected
		}
		if call.Keys[0] == "4" && call.After {
			cancel()
		}
		return nil
	}).Delete(ctx, keys)
	if !slices.EqualFunc(outcomes, []error{nil, errInjected, nil, nil, context.Canceled, context.Canceled}, errors.Is) {
		t.Errorf("outcomes: %v", outcomes)
	}
	if left := storagetest.Files(t, disk, ""); !slices.Equal(left, []storage.Key{"2", "5", "6"}) {
		t.Errorf("left: %q", left)
	}
}

func TestListFailsAFolderAndHidesAnEntry(t *testing.T) {
	store := faulty.Wrap(openDisk(t, "t/bad/f", "t/bad/deep/f", "t/good/f", "t/hidden"), func(_ context.Context, call faulty.Call) error {
		switch {
		case call.Op == faulty.List && call.Keys[0] == "t/bad":
			return errInjected
		case call.Op == faulty.Entry && call.Keys[0] == "t/hidden":
			return faulty.ErrHide
		}
		return nil
	})
	var files, failed []storage.Key
	for entry, err := range store.List(t.Context(), "t") {
		if err != nil {
			failed = append(failed, entry.Key)
		} else if entry.Kind == storage.File {
			files = append(files, entry.Key)
		}
	}
	if !slices.Equal(files, []storage.Key{"t/good/f"}) || !slices.Equal(failed, []storage.Key{"t/bad"}) {
		t.Errorf("files %q, failed %q", files, failed)
	}
}
