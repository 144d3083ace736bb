package main

import (
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/dredge/dredge/functions/lake"
)

// sizeFlag is a number of bytes, written as in PostgreSQL's settings.
type sizeFlag int64

func (s *sizeFlag) Type() string { return "size" }

func (s *sizeFlag) String() string {
	if *s == 0 {
		return ""
	}

	return strings.NewReplacer(" ", "", "i", "").Replace(humanize.IBytes(uint64(*s)))
}

func (s *sizeFlag) Set(text string) error {
	size, err := lake.ParseSize(text)
	*s = sizeFlag(size)
	return err
}
