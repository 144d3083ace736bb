// Package tests tries the whole product, through a real socket and real files.
package tests

import (
	"testing"

	"github.com/dredge/dredge/storage/s3/s3test"
	"github.com/dredge/dredge/tests/testlake"
)

func TestMain(m *testing.M) {
	defer testlake.RemoveBinary()
	s3test.Isolate()
	m.Run()
}
