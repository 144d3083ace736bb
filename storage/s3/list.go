package s3

import (
	"context"
	"fmt"
	"iter"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/dredge/dredge/storage"
)

// List implements storage.Store, a page at a time.
func (s *Store) List(ctx context.Context, folder storage.Key) iter.Seq2[storage.Entry, error] {
	return func(yield func(storage.Entry, error) bool) {
		if err := s.list(ctx, folder, yield); err != nil {
			yield(storage.Entry{Key: folder, Kind: storage.Folder}, err)
		}
	}
}

func (s *Store) list(ctx context.Context, folder storage.Key, yield func(storage.Entry, error) bool) error {
	prefix := s.prefix
	if folder != "" {
		name, err := s.name(folder)
		if err != nil {
			return err
		}
		prefix = *name + "/"
	}
	// XML cannot carry every character that a key can.
	pages := s3.NewListObjectsV2Paginator(s.client, &s3.ListObjectsV2Input{Bucket: s.bucket, Prefix: &prefix, EncodingType: types.EncodingTypeUrl})
	for pages.HasMorePages() {
		var page *s3.ListObjectsV2Output
		err := s.retry(ctx, func() (err error) {
			page, err = pages.NextPage(ctx)
			return err
		})
		if err != nil {
			return s.failure(ctx, folder, err)
		}
		for _, object := range page.Contents {
			name := aws.ToString(object.Key)
			if page.EncodingType == types.EncodingTypeUrl {
				if name, err = url.QueryUnescape(name); err != nil {
					return s.failure(ctx, folder, err)
				}
			}
			if !strings.HasPrefix(name, prefix) {
				return s.failure(ctx, folder, fmt.Errorf("the listing holds %q, which is not in it", name))
			}
			if !yield(entry(storage.Key(name[len(s.prefix):]), object), nil) {
				return nil
			}
		}
	}
	return nil
}

func entry(key storage.Key, object types.Object) storage.Entry {
	switch folder, isFolder := strings.CutSuffix(string(key), "/"); {
	case isFolder || key == "": // as consoles make them
		return storage.Entry{Key: storage.Key(folder), Kind: storage.Folder}
	case !key.Valid():
		return storage.Entry{Key: key, Kind: storage.Other}
	case object.LastModified == nil: // which must not pass for very old
		return storage.Entry{Key: key}
	}
	return storage.Entry{Key: key, Info: &storage.Info{Size: aws.ToInt64(object.Size), Modified: *object.LastModified}}
}
