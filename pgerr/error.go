// Package pgerr is the one error type that reaches clients: a short message,
// a detail and a hint, with a stable SQLSTATE. Notices have the same shape.
package pgerr

import (
	"context"
	"errors"
	"fmt"
)

// Severity is how PostgreSQL ranks a message.
type Severity string

// The severities that Dredge reports.
const (
	SeverityNotice  Severity = "NOTICE"
	SeverityWarning Severity = "WARNING"
	SeverityError   Severity = "ERROR"
	SeverityFatal   Severity = "FATAL" // ends the connection
)

// Error is an error or notice as a client sees it.
type Error struct {
	Severity Severity
	Code     Code
	Message  string
	Detail   string
	Hint     string
	Where    string // the context, such as a line of COPY input
	Position int    // in characters of the statement, from 1; 0 if unknown
	cause    error
}

// New makes an error. A %w verb keeps its cause for errors.Is.
func New(code Code, format string, args ...any) *Error {
	cause := fmt.Errorf(format, args...)
	return &Error{Severity: SeverityError, Code: code, Message: cause.Error(), cause: cause}
}

// Unsupported reports a feature that Dredge does not have.
func Unsupported(format string, args ...any) *Error {
	return New(FeatureNotSupported, "%s is not supported", fmt.Sprintf(format, args...))
}

// Notice makes a NOTICE.
func Notice(format string, args ...any) *Error {
	return New(Success, format, args...).As(SeverityNotice)
}

// Warning makes a WARNING.
func Warning(format string, args ...any) *Error {
	return New(GenericWarning, format, args...).As(SeverityWarning)
}

// As returns a copy with another severity.
func (e Error) As(severity Severity) *Error {
	e.Severity = severity
	return &e
}

// WithDetail returns a copy with a detail: whole sentences about the cause.
func (e Error) WithDetail(format string, args ...any) *Error {
	e.Detail = fmt.Sprintf(format, args...)
	return &e
}

// WithHint returns a copy with a hint: whole sentences about the fix.
func (e Error) WithHint(format string, args ...any) *Error {
	e.Hint = fmt.Sprintf(format, args...)
	return &e
}

// WithWhere returns a copy that says where the error arose.
func (e Error) WithWhere(format string, args ...any) *Error {
	e.Where = fmt.Sprintf(format, args...)
	return &e
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.cause }

// From returns the Error in err's chain. A cancelled context is 57014, and
// anything else is an internal error.
func From(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return New(QueryCanceled, "canceling statement due to user request")
	}
	return New(InternalError, "%w", err)
}

// Is reports whether err carries the SQLSTATE code.
func Is(err error, code Code) bool {
	return err != nil && From(err).Code == code
}
