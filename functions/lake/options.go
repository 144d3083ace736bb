package lake

import (
	"cmp"

	"github.com/dustin/go-humanize"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgerr"
)

// The defaults of the options that shape new files.
const (
	DefaultFileSize    = "256MB"
	DefaultCompression = "zstd"
)

// ParseSize reads a size such as 256MB. As in PostgreSQL, a kB is 1024 bytes.
func ParseSize(text string) (int64, error) {
	binary := text
	if n := len(text); n > 2 && text[n-1]|0x20 == 'b' && text[n-2] > '9' && text[n-2]|0x20 != 'i' {
		binary = text[:n-1] + "iB"
	}
	size, err := humanize.ParseBytes(binary)
	if err != nil || size == 0 || size > 1<<50 {
		return 0, pgerr.New(pgerr.InvalidParameterValue, "invalid size: %q", text).
			WithHint("Give a positive number of bytes, or one with a unit: kB, MB, GB or TB.")
	}
	return int64(size), nil
}

// TargetFileSize returns the size at which a table's files are split.
func (tx *Tx) TargetFileSize(t *catalog.Table) int64 {
	text, _ := tx.Definitions().Option(catalog.TargetFileSize, t)
	size, _ := ParseSize(cmp.Or(text, DefaultFileSize)) // it was checked when it was set
	return size
}

func (tx *Tx) compression(t *catalog.Table) string {
	if name, ok := tx.Definitions().Option(catalog.Compression, t); ok {
		return name
	}
	return DefaultCompression
}
