package gauge

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/braid-ml/braid/communicator"
)

func TestChecksNoticeAPushThatIsAppliedTwice(t *testing.T) {
	t.Setenv("BRAID_SEEDS", "")
	ctx := t.Context()
	must := func(errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	c, err := communicator.New(communicator.Config{Logger: slog.New(slog.DiscardHandler)})
	must(err)
	d, denseErr := NewDense(c, 3, 64)
	s, sparseErr := NewSparse(c, Uniform(5000))
	must(denseErr, sparseErr, c.Start(ctx))
	defer func() { must(c.Stop(ctx)) }()
	_, err = s.Fill(ctx, 5000)
	must(err, s.Step(ctx), s.Overlap(ctx), s.Step(ctx), s.Check(ctx), d.PushPull(ctx), d.Step(ctx), d.Check())

	must(d.variables[2].Push(ctx, d.part(d.grad, 2)), d.Step(ctx))
	if err := d.Check(); err == nil || !strings.Contains(err.Error(), "value 32 of 48") {
		t.Errorf("the dense check says %v", err)
	}
	must(s.table.Push(ctx, []uint64{4999}, s.grads[:Dim]))
	if err := s.Check(ctx); err == nil || !strings.Contains(err.Error(), "row 4999") {
		t.Errorf("the sparse check says %v", err)
	}
}
