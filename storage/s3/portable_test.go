package s3_test

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/dredge/dredge/storage/s3"
	"github.com/dredge/dredge/storage/s3/s3test"
)

func TestImitationOfGoogle(t *testing.T) {
	server := s3test.Fake(t)
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch query := r.URL.Query(); {
		case strings.Contains(r.Header.Get("Authorization"), "accept-encoding"):
			s3test.Refuse(w, http.StatusForbidden, "SignatureDoesNotMatch")
		case query.Has("x-id"), r.Header.Get("Accept-Encoding") != "identity":
			s3test.Refuse(w, http.StatusBadRequest, "InvalidArgument")
		case query.Has("delete"):
			s3test.Refuse(w, http.StatusBadRequest, "NotImplemented")
		default:
			next.ServeHTTP(w, r)
		}
	})
	useEverything(t, server.Open(t, ""))
}

func TestImitationOfADirectoryBucket(t *testing.T) {
	const bucket = "lake--use1-az4--x-s3"
	server := s3test.Fake(t)
	made, err := http.NewRequestWithContext(t.Context(), http.MethodPut, server.URL+"/"+bucket, nil)
	must(t, err)
	answer, err := http.DefaultClient.Do(made)
	must(t, err)
	must(t, answer.Body.Close())
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		sum := base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(body)))
		switch query := r.URL.Query(); {
		case query.Has("session"):
			fmt.Fprintf(w, `<CreateSessionResult><Credentials><SessionToken>t</SessionToken><SecretAccessKey>s</SecretAccessKey>
				<AccessKeyId>a</AccessKeyId><Expiration>%s</Expiration></Credentials></CreateSessionResult>`, time.Now().Add(time.Hour).Format(time.RFC3339))
		case r.Header.Get("Content-MD5") != "", query.Has("versioning"):
			s3test.Refuse(w, http.StatusNotImplemented, "NotImplemented")
		case r.Header.Get("X-Amz-S3session-Token") != "t",
			r.Method == http.MethodPut && r.Header.Get("X-Amz-Checksum-Crc32") != sum,
			query.Has("uploads") && r.Header.Get("X-Amz-Checksum-Algorithm") != "CRC32",
			r.Method == http.MethodPost && query.Has("uploadId") && !bytes.Contains(body, []byte("<ChecksumCRC32>")):
			s3test.Refuse(w, http.StatusBadRequest, "InvalidArgument")
		default:
			next.ServeHTTP(w, r)
		}
	})
	store, err := s3.Open(s3.Config{Bucket: bucket, Endpoint: server.URL, PathStyle: true, Scratch: t.TempDir()})
	must(t, err)
	useEverything(t, store)
	if versioned, err := store.Versioned(t.Context()); versioned || err != nil {
		t.Errorf("Versioned gave %v, %v", versioned, err)
	}
}
