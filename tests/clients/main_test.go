package clients

import (
	"testing"

	"github.com/dredge/dredge/storage/s3/s3test"
)

func TestMain(m *testing.M) {
	s3test.Isolate()
	m.Run()
}
