package functions

import (
	"time"

	"github.com/dredge/dredge/internal/datetime"
)

// ParseTime reads a time in one of the few forms that cannot be misread. One
// without a zone is in the given zone.
func ParseTime(text string, zone *time.Location) (time.Time, error) {
	return datetime.Argument(text, zone)
}
