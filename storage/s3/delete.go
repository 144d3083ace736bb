package s3

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"github.com/dredge/dredge/parallel"
	"github.com/dredge/dredge/storage"
)

const (
	batchKeys     = 1000 // S3's limit
	batchesAtOnce = 4
)

// doomed is a key on its way out. Its outcome is errUntried until the store has
// been asked.
type doomed struct {
	key     storage.Key
	name    *string
	outcome *error
}

var (
	errUntried    = errors.New("the store was not asked about this key")
	errUnanswered = errors.New("the store did not answer for this key")
)

// Delete implements storage.Store. S3 says "deleted" also of a key that was not there.
func (s *Store) Delete(ctx context.Context, keys []storage.Key) []error {
	outcomes := make([]error, len(keys))
	var batched, single []doomed
	for i, key := range keys {
		d := doomed{key: key, outcome: &outcomes[i]}
		if d.name, outcomes[i] = s.name(key); outcomes[i] != nil {
			continue
		}
		// XML would turn a control character into another, and so name another object.
		if outcomes[i] = errUntried; strings.ContainsFunc(*d.name, func(r rune) bool { return r < ' ' || r == 0xFFFE || r == 0xFFFF }) {
			single = append(single, d)
		} else {
			batched = append(batched, d)
		}
	}
	batches := slices.Collect(slices.Chunk(batched, batchKeys))
	// Failures are in the outcomes, so that none stops the rest.
	_ = parallel.Each(ctx, len(batches), batchesAtOnce, func(ctx context.Context, i int) error {
		s.deleteSingly(ctx, s.deleteBatch(ctx, batches[i]))
		return nil
	})
	s.deleteSingly(ctx, single)
	return blameContext(ctx, outcomes)
}

// blameContext gives the keys that were not tried the context's error, if it has one.
func blameContext(ctx context.Context, outcomes []error) []error {
	for i, outcome := range outcomes {
		if errors.Is(outcome, errUntried) {
			outcomes[i] = cmp.Or(ctx.Err(), outcome)
		}
	}
	return outcomes
}

// deleteBatch deletes up to batchKeys, and returns those that must be tried singly.
func (s *Store) deleteBatch(ctx context.Context, batch []doomed) (unanswered []doomed) {
	// Hanging up would not stop the store, only hide what it did.
	sent := context.WithoutCancel(ctx)
	_ = s.retry(ctx, func() error { // failures are in the outcomes
		if s.noBatchDelete.Load() {
			unanswered = append(unanswered, batch...)
			return nil
		}
		objects, waiting := make([]types.ObjectIdentifier, len(batch)), make(map[string]doomed, len(batch))
		for i, d := range batch {
			objects[i].Key, waiting[*d.name] = d.name, d
		}
		// Not in quiet mode: a key counts as gone only if the store says so.
		answer, err := s.client.DeleteObjects(sent, &s3.DeleteObjectsInput{Bucket: s.bucket, Delete: &types.Delete{Objects: objects}})
		if refusesBatches(err) {
			s.noBatchDelete.Store(true)
			unanswered = append(unanswered, batch...)
			return nil
		}
		if err != nil {
			for _, d := range batch {
				*d.outcome = s.failure(sent, d.key, err)
			}
			return err
		}
		batch, err = s.readAnswer(sent, answer, waiting)
		for _, d := range waiting {
			*d.outcome = s.failure(sent, d.key, errUnanswered)
			unanswered = append(unanswered, d)
		}
		return err
	})
	return unanswered
}

// readAnswer sets the outcomes that an HTTP 200 holds, and takes their keys out of
// waiting. It returns those that are worth another try, and the error of one.
func (s *Store) readAnswer(ctx context.Context, answer *s3.DeleteObjectsOutput, waiting map[string]doomed) (throttled []doomed, why error) {
	for _, refusal := range answer.Errors {
		d, ok := waiting[aws.ToString(refusal.Key)]
		if !ok {
			continue
		}
		err := &smithy.GenericAPIError{Code: aws.ToString(refusal.Code), Message: aws.ToString(refusal.Message)}
		*d.outcome = s.failure(ctx, d.key, err)
		delete(waiting, *d.name)
		if transient(err) {
			throttled, why = append(throttled, d), err
		}
	}
	for _, deleted := range answer.Deleted {
		if d, ok := waiting[aws.ToString(deleted.Key)]; ok {
			*d.outcome = nil
			delete(waiting, *d.name)
		}
	}
	return throttled, why
}

// refusesBatches reports whether a store has no batch delete, or wants it in a
// form that the SDK does not send.
func refusesBatches(err error) bool {
	status := httpStatus(err)
	return status == http.StatusNotImplemented || status == http.StatusMethodNotAllowed ||
		slices.Contains([]string{"NotImplemented", "MissingContentMD5", "InvalidRequest", "MalformedXML"}, errorCode(err))
}

func (s *Store) deleteSingly(ctx context.Context, keys []doomed) {
	sent := context.WithoutCancel(ctx)
	_ = parallel.Each(ctx, len(keys), requests, func(ctx context.Context, i int) error {
		_ = s.retry(ctx, func() error { // failures are in the outcomes
			_, err := s.client.DeleteObject(sent, &s3.DeleteObjectInput{Bucket: s.bucket, Key: keys[i].name})
			*keys[i].outcome = s.failure(sent, keys[i].key, err)
			return err
		})
		return nil
	})
}
