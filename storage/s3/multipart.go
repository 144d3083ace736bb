package s3

import (
	"context"
	"errors"
	"io"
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
	// abortGrace is how long a cancelled upload waits for its abort, which then goes on alone.
	abortGrace = 250 * time.Millisecond
)

// multipart is an upload that has begun.
type multipart struct {
	*Store
	key      storage.Key
	name, id *string
}

func (s *Store) putInParts(ctx context.Context, key storage.Key, name *string, body *io.SectionReader) error {
	input := &s3.CreateMultipartUploadInput{Bucket: s.bucket, Key: name}
	if s.directory {
		input.ChecksumAlgorithm = types.ChecksumAlgorithmCrc32
	}
	begun, err := send(ctx, s, s.client.CreateMultipartUpload, input)
	if err != nil {
		return err
	}
	m := multipart{Store: s, key: key, name: name, id: begun.UploadId}
	step := max(partSize, (body.Size()+maxParts-1)/maxParts)
	parts := make([]types.CompletedPart, (body.Size()+step-1)/step)
	err = parallel.Each(ctx, len(parts), partsAtOnce, func(ctx context.Context, i int) (err error) {
		offset := int64(i) * step
		parts[i], err = m.putPart(ctx, int32(i+1), io.NewSectionReader(body, offset, min(step, body.Size()-offset)))
		return err
	})
	if err == nil {
		err = m.complete(ctx, parts, body.Size())
	}
	if err != nil {
		return errors.Join(err, m.abort(ctx))
	}
	return nil
}

func (m multipart) putPart(ctx context.Context, number int32, body *io.SectionReader) (types.CompletedPart, error) {
	sum, err := m.digestOf(body)
	if err != nil {
		return types.CompletedPart{}, err
	}
	part := types.CompletedPart{PartNumber: &number, ChecksumCRC32: sum.crc32}
	err = m.retry(ctx, func() error {
		sent, err := m.client.UploadPart(ctx, &s3.UploadPartInput{
			Bucket: m.bucket, Key: m.name, UploadId: m.id, PartNumber: &number,
			Body: fromStart(body), ContentMD5: sum.md5, ChecksumCRC32: sum.crc32,
		})
		if err == nil {
			part.ETag = sent.ETag
		}
		return err
	})
	return part, err
}

func (m multipart) complete(ctx context.Context, parts []types.CompletedPart, size int64) error {
	_, err := send(ctx, m.Store, m.client.CompleteMultipartUpload, &s3.CompleteMultipartUploadInput{
		Bucket: m.bucket, Key: m.name, UploadId: m.id, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
	})
	if errorCode(err) != "NoSuchUpload" {
		return err
	}
	// An attempt whose answer was lost may have completed it, or be about to. The key is
	// new, so an object under it is this one.
	for pause := 100 * time.Millisecond; pause < completionTime; pause *= 2 {
		if info, headErr := m.head(ctx, m.key); headErr == nil && info.Size == size {
			return nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return err
}

// completionTime is about how long an earlier attempt is given to join an upload's parts.
const completionTime = 5 * time.Second

// abort removes the parts, which cost money although no listing shows them.
func (m multipart) abort(ctx context.Context) error {
	aborted := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(m.life.ctx, abortTime)
		defer cancel()
		_, err := send(ctx, m.Store, m.client.AbortMultipartUpload, &s3.AbortMultipartUploadInput{Bucket: m.bucket, Key: m.name, UploadId: m.id})
		aborted <- err
	}()
	select {
	case err := <-aborted:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-aborted:
		return err
	case <-time.After(abortGrace):
		return nil
	}
}
