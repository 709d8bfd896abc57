package protocol

import "context"

// Progress lets a call that its context cut short be made again, without doing twice what must happen once.
// The C library needs that to give a caller's thread back in the middle of a wait.
type Progress struct {
	context.Context
	owner any
	rest  func(context.Context) error
}

// Pause notes what is left of a call, if its context is a Progress.
func Pause(ctx context.Context, owner any, rest func(context.Context) error) {
	if p, ok := ctx.(*Progress); ok {
		p.owner, p.rest = owner, rest
	}
}

// Rest returns what an owner noted in an earlier try of this call, or nil.
func Rest(ctx context.Context, owner any) func(context.Context) error {
	if p, ok := ctx.(*Progress); ok && p.owner == owner {
		return p.rest
	}
	return nil
}

// Within returns the progress for the next try, under another context.
func (p *Progress) Within(ctx context.Context) *Progress { return &Progress{ctx, p.owner, p.rest} }
