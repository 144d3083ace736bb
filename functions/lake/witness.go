package lake

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/dredge/dredge/catalog"
)

// witness is a small file beside the catalog, which is written after each commit
// and before that is acknowledged. DuckDB takes a damaged log for one that a crash
// cut short, and starts without a word on what comes before the damage. A catalog
// that is behind its witness has lost commits in that way.
//
// It is not synced, so after a power cut it may be behind. It is never ahead, and
// so never takes a crash's uncommitted files for lost commits.
type witness struct {
	mu   sync.Mutex
	file *os.File // nil until it could be opened
	testimony
}

// testimony is what the witness holds.
type testimony struct {
	Catalog  string           `json:"catalog"`
	Commit   catalog.CommitID `json:"commit"`
	Restored bool             `json:"restored"`
	// Lost counts the commits that starts have found missing. It is kept here and not
	// in the catalog, whose disk may be full and whose log may be lost again.
	Lost int64 `json:"lost"`
}

// witnessSize is within a sector, so that a write is whole and needs no new space.
const witnessSize = 256

// hearWitness compares the witness with a catalog that has just been opened.
func (l *Lake) hearWitness() error {
	var said testimony
	switch content, err := os.ReadFile(filepath.Join(l.dir, witnessFile)); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return fmt.Errorf("cannot tell whether the catalog has lost commits: %w", err)
	case json.Unmarshal(content, &said) != nil:
		l.Logger.Warn("cannot tell whether the catalog has lost commits, since the record of its last one is damaged", "file", witnessFile)
	}
	if said.Catalog != l.Catalog.UUID() {
		said = testimony{}
	}
	// A backup that has been put in the catalog's place is meant to be behind, and has its own guard.
	isBackup := l.Catalog.Definitions().Restored && !said.Restored
	if missing := said.Commit - l.Catalog.LastCommit(); missing > 0 && !isBackup {
		said.Lost += int64(missing)
	}
	if said.Lost > 0 {
		l.Logger.Error("the catalog has lost commits, so orphan removal needs force; see metastore.verify", "lost", said.Lost)
	}
	l.witness.Lost = said.Lost
	// New commits take the numbers of the lost ones, so the loss must be on disk first.
	err := l.testify()
	if said.Lost == 0 {
		return nil // a full disk must not keep the server from starting
	}
	if err == nil {
		err = l.witness.file.Sync()
	}
	return err
}

// testify brings the witness up to date.
func (l *Lake) testify() (err error) {
	w := &l.witness
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.file == nil {
		if w.file, err = os.OpenFile(filepath.Join(l.dir, witnessFile), os.O_CREATE|os.O_WRONLY, 0o600); err != nil {
			return err
		}
	}
	w.Catalog, w.Commit, w.Restored = l.Catalog.UUID(), l.Catalog.LastCommit(), l.Catalog.Definitions().Restored
	content, _ := json.Marshal(w.testimony) // plain values cannot fail
	_, err = w.file.WriteAt(fmt.Appendf(nil, "%-*s\n", witnessSize-1, content), 0)
	return err
}

// committed is called after each commit, which stands even if the witness is left behind.
func (l *Lake) committed() {
	if err := l.testify(); err != nil {
		l.Logger.Warn("cannot record the last commit", "error", err)
	}
}

func (w *witness) close() error {
	if w.file == nil {
		return nil
	}
	return w.file.Close()
}

// LostCommits returns how many commits the catalog is known to have lost, since
// that was last accepted.
func (l *Lake) LostCommits() int64 {
	l.witness.mu.Lock()
	defer l.witness.mu.Unlock()
	return l.witness.Lost
}

// AcceptLosses lifts the guard that follows a restore or lost commits, if the
// transaction commits.
func (tx *Tx) AcceptLosses(ctx context.Context) error {
	l := tx.Lake
	if l.LostCommits() > 0 {
		tx.AfterCommit(func(context.Context) error {
			l.witness.mu.Lock()
			l.witness.Lost = 0
			l.witness.mu.Unlock()
			return l.testify()
		})
	}
	if !tx.Definitions().Restored {
		return nil
	}
	if err := tx.Lock(ctx); err != nil {
		return err
	}
	return tx.SetRestored(ctx, false)
}
