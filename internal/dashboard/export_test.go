package dashboard

import (
	"context"
	"net/http"
)

// Guard guards a handler as if it were served by config, so that a test need not listen beyond loopback.
func Guard(ctx context.Context, config Config, next http.Handler) (http.Handler, error) {
	a, err := config.resolve(ctx)
	if err != nil {
		return nil, err
	}
	return a.guard(next), nil
}

const KeepEvery = keepEvery
