package foreign

import (
	"errors"
	"hash/crc32"
	"io"
	"strings"

	"github.com/parquet-go/parquet-go/encoding/thrift"

	"github.com/dredge/dredge/pgerr"
)

type pageHeader struct {
	Size int32              `thrift:"3,required"`
	CRC  thrift.Null[int32] `thrift:"4,optional"`
}

// A page's header is short, unless it holds long values as its bounds.
const usualHeader, longestHeader = 256, 16 << 20

// CheckPages fails if a page does not match the checksum that its writer gave it,
// which the engine does not look at. Any other damage is left for the engine to find.
func (f *Footer) CheckPages(file io.ReaderAt) error {
	for _, group := range f.RowGroups {
		for _, column := range group.Columns {
			if err := column.MetaData.checkPages(file); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c chunk) checkPages(file io.ReaderAt) error {
	at := c.Data
	if c.Dictionary >= int64(len(Magic)) && (c.Dictionary < at || at == 0) {
		at = c.Dictionary
	}
	for end := at + c.Size; at < end; {
		header, length := readHeader(file, at)
		want, has := header.CRC.Get()
		if length == 0 || !has { // a writer gives all pages a checksum, or none
			return nil
		}
		sum := crc32.NewIEEE()
		if _, err := io.Copy(sum, io.NewSectionReader(file, at+length, int64(header.Size))); err != nil {
			return err
		}
		if sum.Sum32() != uint32(want) {
			return pgerr.New(pgerr.DataCorrupted, "column %q is damaged: the page at byte %d does not match its checksum", strings.Join(c.Path, "."), at)
		}
		at += length + int64(header.Size)
	}
	return nil
}

// readHeader gives the length zero if there is no header at an offset.
func readHeader(file io.ReaderAt, at int64) (pageHeader, int64) {
	for size := usualHeader; size <= longestHeader; size *= 16 {
		var header pageHeader
		window := make([]byte, size)
		n, readErr := file.ReadAt(window, at)
		length, err := decode(window[:n], &header)
		if err == nil && header.Size >= 0 {
			return header, int64(length)
		}
		if readErr != nil || errors.Is(err, errFooterShape) {
			break
		}
	}
	return pageHeader{}, 0
}
