package pgerr

import (
	"errors"
	"log/slog"
	"runtime/debug"
)

// ErrPanic is the cause of the error that Catch makes of a panic.
var ErrPanic = errors.New("internal error")

// Catch runs work. If that panics, it logs the stack and returns an error.
func Catch(logger *slog.Logger, work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			logger.Error("panic", "value", value, "stack", string(debug.Stack()))
			err = New(InternalError, "%w", ErrPanic).WithHint("The server's log has the details.")
		}
	}()
	return work()
}
