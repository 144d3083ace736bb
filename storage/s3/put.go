package s3

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/dredge/dredge/parallel"
	"github.com/dredge/dredge/storage"
)

// A file larger than a part goes up in parts. S3 takes up to 10,000, of 5 MiB or more.
const (
	partSize    = 16 << 20
	maxParts    = 10_000
	partsAtOnce = 4
	abortTime   = 30 * time.Second
)

// contentMD5 returns the digest by which the store checks what it receives, and
// rewinds the body.
func contentMD5(body io.ReadSeeker) (*string, error) {
	digest := md5.New()
	_, err := io.Copy(digest, body)
	if err == nil {
		_, err = body.Seek(0, io.SeekStart)
	}
	return new(base64.StdEncoding.EncodeToString(digest.Sum(nil))), err
}

func (s *Store) put(ctx context.Context, name *string, body io.ReadSeeker, ifNoneMatch *string) error {
	digest, err := contentMD5(body)
	if err == nil {
		_, err = s.client.PutObject(ctx, &s3.PutObjectInput{Bucket: s.bucket, Key: name, Body: body, ContentMD5: digest, IfNoneMatch: ifNoneMatch})
	}
	return err
}

// Replace implements storage.Store.
func (s *Store) Replace(ctx context.Context, key storage.Key, content []byte) error {
	name, err := s.name(key)
	if err != nil {
		return err
	}
	return s.failure(ctx, key, s.put(ctx, name, bytes.NewReader(content), nil))
}

// Create implements storage.Store, with a conditional write. It looks first, for
// the stores that ignore the condition or do not have it.
func (s *Store) Create(ctx context.Context, key storage.Key, content []byte) error {
	if _, err := s.Read(ctx, key); !errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(err, s.failure(ctx, key, fs.ErrExist))
	}
	name := new(s.prefix + string(key))
	for attempt := 1; ; attempt++ {
		switch err := s.put(ctx, name, bytes.NewReader(content), new("*")); {
		case httpStatus(err) == http.StatusPreconditionFailed:
			return s.failure(ctx, key, fs.ErrExist)
		case httpStatus(err) == http.StatusNotImplemented:
			return s.Replace(ctx, key, content)
		case httpStatus(err) != http.StatusConflict || attempt == attempts:
			return s.failure(ctx, key, err)
		}
		backOff(ctx, attempt)
	}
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
		if err := s.upload(ctx, name, file); err != nil {
			return s.failure(ctx, uploads[i].Key, err)
		}
		return os.Remove(uploads[i].Path)
	})
}

func (s *Store) upload(ctx context.Context, name *string, file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size() <= partSize {
		return s.put(ctx, name, file, nil)
	}
	begun, err := s.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: s.bucket, Key: name})
	if err != nil {
		return err
	}
	if err = s.uploadParts(ctx, name, begun.UploadId, file, info.Size()); err != nil {
		// Parts that are not aborted cost money, and no listing shows them.
		aborting, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTime)
		defer cancel()
		_, abortErr := s.client.AbortMultipartUpload(aborting, &s3.AbortMultipartUploadInput{Bucket: s.bucket, Key: name, UploadId: begun.UploadId})
		return errors.Join(err, abortErr)
	}
	return nil
}

func (s *Store) uploadParts(ctx context.Context, name, id *string, file *os.File, size int64) error {
	step := max(partSize, (size+maxParts-1)/maxParts)
	parts := make([]types.CompletedPart, (size+step-1)/step)
	err := parallel.Each(ctx, len(parts), partsAtOnce, func(ctx context.Context, i int) error {
		offset, number := int64(i)*step, new(int32(i+1))
		body := io.NewSectionReader(file, offset, min(step, size-offset))
		digest, err := contentMD5(body)
		if err != nil {
			return err
		}
		sent, err := s.client.UploadPart(ctx, &s3.UploadPartInput{
			Bucket: s.bucket, Key: name, UploadId: id, PartNumber: number, Body: body, ContentMD5: digest,
		})
		if err == nil {
			parts[i] = types.CompletedPart{PartNumber: number, ETag: sent.ETag}
		}
		return err
	})
	if err == nil {
		_, err = s.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
			Bucket: s.bucket, Key: name, UploadId: id, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
		})
	}
	return err
}
