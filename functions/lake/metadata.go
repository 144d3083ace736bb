package lake

import (
	"context"
	"hash/crc32"
	"os"
	"path/filepath"

	"github.com/google/uuid"

	"github.com/dredge/dredge/catalog"
)

// AddMetadata adds a file with a name that ends so, and returns its path in the table's folder.
type AddMetadata func(suffix string, content []byte) (path string, err error)

// WriteMetadata writes files that describe a table to its folder. As with data
// files, they go if the transaction rolls back.
func (tx *Tx) WriteMetadata(ctx context.Context, t *catalog.Table, write func(AddMetadata) error) ([]catalog.File, error) {
	written, err := tx.drafting(ctx, t, false, func(_ context.Context, scratch string) (drafts []*draft, err error) {
		err = write(func(suffix string, content []byte) (string, error) {
			name := "dredge-" + uuid.NewString() + suffix
			d := &draft{local: filepath.Join(scratch, name)}
			d.Path, d.Size, d.Checksum = "metadata/"+name, int64(len(content)), crc32.ChecksumIEEE(content)
			drafts = append(drafts, d)
			return d.Path, os.WriteFile(d.local, content, 0o644)
		})
		return drafts, err
	})
	files := make([]catalog.File, len(written))
	for i, f := range written {
		files[i] = f.File
	}
	return files, err
}
