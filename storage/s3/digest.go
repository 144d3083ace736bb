package s3

import (
	"crypto/md5"
	"encoding/base64"
	"hash/crc32"
	"io"
)

// digest is what the store checks an upload against. One of its fields is set:
// not every store knows CRC-32, and a directory bucket does not know MD5.
type digest struct{ md5, crc32 *string }

func (s *Store) digestOf(body *io.SectionReader) (digest, error) {
	if s.directory {
		sum := crc32.NewIEEE()
		_, err := io.Copy(sum, fromStart(body))
		return digest{crc32: new(base64.StdEncoding.EncodeToString(sum.Sum(nil)))}, err
	}
	sum := md5.New()
	_, err := io.Copy(sum, fromStart(body))
	return digest{md5: new(base64.StdEncoding.EncodeToString(sum.Sum(nil)))}, err
}

// fromStart returns a reader of its own, which an earlier attempt has not moved.
func fromStart(body *io.SectionReader) *io.SectionReader {
	return io.NewSectionReader(body.Outer())
}
