package s3

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/dredge/dredge/parallel"
	"github.com/dredge/dredge/storage"
)

// put writes an object in one request. It also reports whether an attempt before
// the last may have written it.
func (s *Store) put(ctx context.Context, name *string, body *io.SectionReader, ifNoneMatch *string) (unsure bool, err error) {
	sum, err := s.digestOf(body)
	if err != nil {
		return false, err
	}
	err = s.retry(ctx, func() error {
		_, err := s.client.PutObject(ctx, &s3.PutObjectInput{
			Bucket: s.bucket, Key: name, Body: fromStart(body), ContentMD5: sum.md5, ChecksumCRC32: sum.crc32, IfNoneMatch: ifNoneMatch,
		})
		unsure = unsure || err != nil && httpStatus(err)/100 != 4 // a 4xx says that nothing was done
		return err
	})
	return unsure, err
}

func sectionOf(content []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content)))
}

// Replace implements storage.Store.
func (s *Store) Replace(ctx context.Context, key storage.Key, content []byte) error {
	name, err := s.name(key)
	if err != nil {
		return err
	}
	_, err = s.put(ctx, name, sectionOf(content), nil)
	return s.failure(ctx, key, err)
}

// Create implements storage.Store, with a conditional write. It looks first, for
// the stores that ignore the condition or do not have it.
func (s *Store) Create(ctx context.Context, key storage.Key, content []byte) error {
	if _, err := s.Read(ctx, key); !errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(err, s.failure(ctx, key, fs.ErrExist))
	}
	unsure, err := s.put(ctx, new(s.prefix+string(key)), sectionOf(content), new("*"))
	switch status := httpStatus(err); {
	case status == http.StatusNotImplemented:
		return s.Replace(ctx, key, content)
	case status != http.StatusPreconditionFailed:
		return s.failure(ctx, key, err)
	case unsure: // the key may have been taken by this very call
		if found, err := s.Read(ctx, key); err != nil || bytes.Equal(found, content) {
			return err
		}
	}
	return s.failure(ctx, key, fs.ErrExist)
}

// Put implements storage.Store.
func (s *Store) Put(ctx context.Context, uploads []storage.Upload) error {
	return parallel.Each(ctx, len(uploads), requests, func(ctx context.Context, i int) error {
		name, err := s.name(uploads[i].Key)
		if err != nil {
			return err
		}
		file, err := os.Open(uploads[i].Path)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := s.upload(ctx, uploads[i].Key, name, file); err != nil {
			return s.failure(ctx, uploads[i].Key, err)
		}
		return os.Remove(uploads[i].Path)
	})
}

func (s *Store) upload(ctx context.Context, key storage.Key, name *string, file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	body := io.NewSectionReader(file, 0, info.Size())
	if body.Size() > partSize {
		return s.putInParts(ctx, key, name, body)
	}
	_, err = s.put(ctx, name, body, nil)
	return err
}
