package s3

import (
	"bytes"
	"context"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/dredge/dredge/parallel"
	"github.com/dredge/dredge/storage"
)

// get copies an object to w, and returns its size.
func (s *Store) get(ctx context.Context, key storage.Key, w io.Writer) (int64, error) {
	name, err := s.name(key)
	if err != nil {
		return 0, err
	}
	object, err := s.client.GetObject(ctx, &s3.GetObjectInput{Bucket: s.bucket, Key: name})
	if err != nil {
		return 0, s.failure(ctx, key, err)
	}
	defer object.Body.Close()
	size, err := io.Copy(w, object.Body)
	return size, s.failure(ctx, key, err)
}

// Read implements storage.Store.
func (s *Store) Read(ctx context.Context, key storage.Key) ([]byte, error) {
	var content bytes.Buffer
	_, err := s.get(ctx, key, &content)
	return content.Bytes(), err
}

// FetchedPrefix begins the name of each download in the scratch folder.
const FetchedPrefix = "dredge-fetched-"

// Fetch implements storage.Store, by downloading to the scratch folder.
func (s *Store) Fetch(ctx context.Context, objects []storage.Object) (paths []string, release func(), err error) {
	paths = make([]string, len(objects))
	release = func() {
		for _, path := range paths {
			_ = os.Remove(path) // what is left goes with the scratch folder
		}
	}
	err = parallel.Each(ctx, len(objects), requests, func(ctx context.Context, i int) error {
		file, err := os.CreateTemp(s.scratch, FetchedPrefix)
		if err != nil {
			return err
		}
		paths[i] = file.Name()
		return errors.Join(s.download(ctx, objects[i], file), file.Close())
	})
	if err != nil {
		release()
		return nil, nil, err
	}
	return slices.Clone(paths), release, nil
}

func (s *Store) download(ctx context.Context, object storage.Object, file *os.File) error {
	sum := crc32.NewIEEE()
	size, err := s.get(ctx, object.Key, io.MultiWriter(file, sum))
	if err == nil && object.Size > 0 && (size != object.Size || sum.Sum32() != object.Checksum) {
		err = s.failure(ctx, object.Key, errors.New("its size or checksum is not what the catalog has"))
	}
	return err
}
