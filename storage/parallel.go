package storage

import (
	"context"
	"slices"

	"github.com/dredge/dredge/parallel"
)

// workers is how many system calls an operation keeps in flight. They wait
// for the disk, so the number of cores does not matter.
const workers = 32

// inParallel calls do for each item.
func inParallel[T any](items []T, do func(T)) {
	_ = untilFailure(context.Background(), items, func(item T) error { // nothing can fail
		do(item)
		return nil
	})
}

// untilFailure is inParallel that starts nothing more after an error or a
// cancellation, and returns the first.
func untilFailure[T any](ctx context.Context, items []T, do func(T) error) error {
	return parallel.Each(ctx, len(items), workers, func(_ context.Context, i int) error { return do(items[i]) })
}

// maxRun is how many keys a worker takes for one opening of their folder.
const maxRun = 128

// eachObject calls do in the folder of each key under f. It returns an outcome
// for each key, and the positions of the valid ones by folder.
func (f folder) eachObject(ctx context.Context, keys []Key, do func(parent folder, i int) error) ([]error, map[Key][]int) {
	outcomes, byFolder := make([]error, len(keys)), map[Key][]int{}
	for i, key := range keys {
		if key.Valid() {
			byFolder[key.Dir()] = append(byFolder[key.Dir()], i)
		} else {
			outcomes[i] = ErrInvalidKey
		}
	}
	inParallel(runs(byFolder, min(len(keys)/workers+1, maxRun)), func(run []int) {
		err := f.within(keys[run[0]].Dir(), func(parent folder) error {
			for _, i := range run {
				if outcomes[i] = ctx.Err(); outcomes[i] == nil {
					outcomes[i] = do(parent, i)
				}
			}
			return nil
		})
		if err != nil {
			for _, i := range run {
				outcomes[i] = err
			}
		}
	})
	return outcomes, byFolder
}

// runs cuts each folder's keys into runs, and lets the folders take turns:
// workers in one folder queue for its lock in the kernel.
func runs(byFolder map[Key][]int, length int) [][]int {
	var rounds [][][]int
	for _, indexes := range byFolder {
		round := 0
		for run := range slices.Chunk(indexes, length) {
			if round == len(rounds) {
				rounds = append(rounds, nil)
			}
			rounds[round] = append(rounds[round], run)
			round++
		}
	}
	return slices.Concat(rounds...)
}
