package s3

import (
	"context"

	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// portable leaves out two habits of the SDK that Amazon does not need, and on which
// other stores fail. Google rewrites Accept-Encoding before it checks the signature,
// so that header is set after signing. Some refuse the parameter x-id, which only
// repeats the operation's name.
func portable(stack *middleware.Stack) error {
	const signing = "Signing"
	before := editRequest("BeforeSigning", func(r *smithyhttp.Request) {
		r.Header.Del("Accept-Encoding")
		if query := r.URL.Query(); query.Has("x-id") {
			query.Del("x-id")
			r.URL.RawQuery = query.Encode()
		}
	})
	if err := stack.Finalize.Insert(before, signing, middleware.Before); err != nil {
		return err
	}
	// Without the header, Go would unzip an object that is stored zipped.
	after := editRequest("AfterSigning", func(r *smithyhttp.Request) { r.Header.Set("Accept-Encoding", "identity") })
	return stack.Finalize.Insert(after, signing, middleware.After)
}

func editRequest(name string, edit func(*smithyhttp.Request)) middleware.FinalizeMiddleware {
	return middleware.FinalizeMiddlewareFunc(name, func(
		ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler,
	) (middleware.FinalizeOutput, middleware.Metadata, error) {
		if request, ok := in.Request.(*smithyhttp.Request); ok {
			edit(request)
		}
		return next.HandleFinalize(ctx, in)
	})
}
