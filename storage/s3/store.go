// Package s3 is a storage.Store on Amazon S3, or on anything that speaks its API.
package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"

	"github.com/dredge/dredge/parallel"
	"github.com/dredge/dredge/storage"
)

// Config says where a store is. Credentials come from the standard AWS chain.
type Config struct {
	Bucket, Prefix string
	// Endpoint and Region are taken from that chain too if they are empty.
	Endpoint, Region string
	PathStyle        bool
	// Scratch is a local folder for files on their way up or down.
	Scratch string
	// StallTimeout is how long a request may go without sending or receiving a byte.
	// Zero means DefaultStallTimeout.
	StallTimeout time.Duration
}

// Store is the objects under one prefix of a bucket.
type Store struct {
	client   *s3.Client
	bucket   *string
	prefix   string // empty, or with a slash at its end
	scratch  string
	attempts int
	// directory says that the bucket is one of Amazon's directory buckets.
	directory bool

	life *lifetime

	noBatchDelete atomic.Bool
}

// lifetime ends with Close, and with it what goes on after its call has returned.
type lifetime struct {
	ctx context.Context
	end context.CancelFunc
}

// requests is how many objects are moved, or deleted singly, at a time.
const requests = 16

// Open prepares a store. It sends no request.
func Open(c Config) (*Store, error) {
	client := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
		t.MaxIdleConnsPerHost = 2 * requests
	})
	base, err := config.LoadDefaultConfig(context.Background(),
		config.WithRegion(c.Region), config.WithHTTPClient(client), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, err
	}
	s := &Store{
		bucket: &c.Bucket, prefix: strings.TrimPrefix(c.Prefix+"/", "/"), scratch: c.Scratch,
		attempts: cmp.Or(base.RetryMaxAttempts, defaultAttempts), directory: strings.HasSuffix(c.Bucket, "--x-s3"),
	}
	ctx, end := context.WithCancel(context.Background())
	s.life = &lifetime{ctx: ctx, end: end}
	s.client = s3.NewFromConfig(base, func(o *s3.Options) {
		if o.Region, o.UsePathStyle = cmp.Or(o.Region, "us-east-1"), c.PathStyle; c.Endpoint != "" {
			o.BaseEndpoint = &c.Endpoint
		}
		o.HTTPClient = watchedClient{client: o.HTTPClient, timeout: cmp.Or(c.StallTimeout, DefaultStallTimeout)}
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0 // see retry
		o.APIOptions = append(o.APIOptions, portable)
		// Not every store knows the SDK's newer checksums. Uploads carry a digest, and
		// downloads are checked against the catalog.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	})
	return s, nil
}

// URI implements storage.Store.
func (s *Store) URI(key storage.Key) string {
	return "s3://" + *s.bucket + "/" + s.prefix + string(key)
}

// Scratch implements storage.Store.
func (s *Store) Scratch() string { return s.scratch }

// Close implements storage.Store.
func (s *Store) Close() error {
	s.life.end()
	return nil
}

// name returns an object's key in the bucket.
func (s *Store) name(key storage.Key) (*string, error) {
	if !key.Valid() {
		return nil, fmt.Errorf("%w: %q", storage.ErrInvalidKey, key)
	}
	return new(s.prefix + string(key)), nil
}

func errorCode(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	return ""
}

func httpStatus(err error) int {
	if response, ok := errors.AsType[*awshttp.ResponseError](err); ok {
		return response.HTTPStatusCode()
	}
	return 0
}

// failure names the object and the cause, without the SDK's account of its attempts.
func (s *Store) failure(ctx context.Context, key storage.Key, err error) error {
	api, answered := errors.AsType[smithy.APIError](err)
	network, unreached := errors.AsType[*net.OpError](err)
	broken, cut := errors.AsType[brokenError](err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errorCode(err) == "NoSuchKey" || errorCode(err) == "NotFound":
		err = fs.ErrNotExist
	case errorCode(err) == "NoSuchBucket":
		err = errors.New("the bucket does not exist")
	case answered:
		err = fmt.Errorf("%s: %s", api.ErrorCode(), api.ErrorMessage())
	case unreached:
		err = network
	case cut:
		err = broken
	}
	return fmt.Errorf("%s: %w", s.URI(key), err)
}

// Stat implements storage.Store.
func (s *Store) Stat(ctx context.Context, keys []storage.Key) ([]storage.Info, []error) {
	infos, outcomes := make([]storage.Info, len(keys)), slices.Repeat([]error{errUntried}, len(keys))
	_ = parallel.Each(ctx, len(keys), requests, func(ctx context.Context, i int) error {
		infos[i], outcomes[i] = s.head(ctx, keys[i])
		return nil
	})
	return infos, blameContext(ctx, outcomes)
}

func (s *Store) head(ctx context.Context, key storage.Key) (storage.Info, error) {
	name, err := s.name(key)
	if err != nil {
		return storage.Info{}, err
	}
	head, err := send(ctx, s, s.client.HeadObject, &s3.HeadObjectInput{Bucket: s.bucket, Key: name})
	if err != nil {
		return storage.Info{}, s.failure(ctx, key, err)
	}
	return storage.Info{Size: aws.ToInt64(head.ContentLength), Modified: aws.ToTime(head.LastModified)}, nil
}

// KeepsDeleted implements storage.Store.
func (s *Store) KeepsDeleted(ctx context.Context) bool {
	versioned, _ := s.Versioned(ctx)
	return versioned
}

// Versioned is KeepsDeleted with the reason why it cannot tell. A bucket whose
// versioning is suspended still keeps the versions from before.
func (s *Store) Versioned(ctx context.Context) (bool, error) {
	if s.directory {
		return false, nil // which has neither versioning nor this operation
	}
	versioning, err := send(ctx, s, s.client.GetBucketVersioning, &s3.GetBucketVersioningInput{Bucket: s.bucket})
	if err != nil {
		return false, s.failure(ctx, "", err)
	}
	return versioning.Status != "", nil
}

// Prune implements storage.Store. There are no folders to remove.
func (*Store) Prune(_ context.Context, folders []storage.Key) error {
	for _, folder := range folders {
		if folder != "" && !folder.Valid() {
			return fmt.Errorf("%w: %q", storage.ErrInvalidKey, folder)
		}
	}
	return nil
}
