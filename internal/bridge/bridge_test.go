package bridge

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/braid-ml/braid/collective"
	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/compress"
	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/optim"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func pending(t *testing.T, err error) int64 {
	t.Helper()
	p, ok := errors.AsType[Pending](err)
	if !ok {
		t.Fatalf("got %v, want a call under way", err)
	}
	return p.Call
}

func TestACallIsWaitedForOrCancelled(t *testing.T) {
	release := make(chan error)
	work := func(ctx context.Context) error {
		select {
		case err := <-release:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	call := pending(t, Go(work).Begin())
	for _, limit := range []time.Duration{0, time.Millisecond, slice / 2, slice / 2, slice} {
		start := time.Now()
		if pending(t, Wait(call, limit)); time.Since(start) < limit {
			t.Errorf("a wait of %v ended after %v", limit, time.Since(start))
		}
	}
	release <- protocol.ErrRefused
	if err := Wait(call, -1); !errors.Is(err, protocol.ErrRefused) {
		t.Fatal(err)
	}
	if err := Wait(call, -1); !errors.Is(err, protocol.ErrInvalid) {
		t.Fatalf("a second wait gave %v", err)
	}
	if err := Cancel(pending(t, Go(work).Leave())); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
}

func TestAPanicBecomesAnError(t *testing.T) {
	err := Wait(pending(t, Go(func(context.Context) error { panic("ouch") }).Leave()), -1)
	if !errors.Is(err, protocol.ErrInternal) || !strings.Contains(err.Error(), "ouch") {
		t.Fatal(err)
	}
}

// Each mode has its own place in Step at which it waits for a trainer that is late.
func TestAStepThatOutlastsItsSliceCountsOnce(t *testing.T) {
	for _, mode := range []communicator.Mode{communicator.Sync{}, communicator.Bounded{}, communicator.DiLoCo{Steps: 1, Outer: optim.SGD{Rate: 1}}} {
		t.Run(fmt.Sprintf("%T", mode), func(t *testing.T) {
			const steps = 3
			ctx, seeds := t.Context(), []string(nil)
			must := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			var pair [2]*communicator.Communicator
			var weights [2]*communicator.Dense
			for i := range pair {
				c, err := communicator.New(communicator.Config{Mode: mode, Bind: "127.0.0.1:0", Seeds: seeds, MinTrainers: 2})
				must(err)
				weights[i], err = c.Dense("w", []float32{0}, optim.SGD{Rate: 1})
				must(errors.Join(err, c.Start(ctx)))
				defer func() { must(c.Stop(ctx)) }()
				pair[i], seeds = c, []string{c.Peers()[0].Addr}
			}
			late, moved := 0, 0
			train := func(i int) func(context.Context) error {
				must(weights[i].Push(ctx, []float32{-1}))
				return pair[i].Step
			}
			for step := range steps {
				err := new(Pace).Run(train(0))
				if isPending(err) {
					for moved++; late <= step; late++ {
						must(train(1)(ctx))
					}
					err = Wait(pending(t, err), -1)
				}
				must(err)
			}
			for ; late < steps; late++ {
				must(train(1)(ctx))
			}
			other := Go(pair[1].Flush)
			must(errors.Join(pair[0].Flush(ctx), other.Wait(ctx)))
			job, err := pair[0].Job(ctx)
			if err != nil || job.Step != steps || moved == 0 {
				t.Fatalf("the job is at step %d, want %d; %d steps had to wait: %v", job.Step, steps, moved, err)
			}
		})
	}
}

func TestSettingsMirrorGo(t *testing.T) {
	var got communicator.Config
	err := Decode(`{"seeds": "a:1,b:2", "max_bytes": 9007199254740993, "timeout": 0.5, "checkpoints": {"every": 60},
		"compression": {"pull": "fp16"}, "certificates": {"ca": "x"}, "mode": {"kind": "geo", "max_steps": 3e0, "combine": "sum"}}`, &got)
	want := communicator.Config{
		Seeds: []string{"a:1", "b:2"}, MaxBytes: 9007199254740993, Timeout: time.Second / 2, Checkpoints: communicator.Checkpoints{Every: time.Minute},
		Compression: communicator.Compression{Pull: compress.FP16{}}, Certificates: communicator.Certificates{CA: "x"},
		Mode: communicator.Geo{MaxSteps: 3, Combine: geo.Sum},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
	for settings, words := range map[string]string{
		`[]`: "JSON object", `{} {}`: "JSON object", `{"jobs": "x"}`: "jobs is unknown", `{"job": 1}`: "want text", `{"max_merge": 1.5}`: "whole number", `{"fresh": "yes"}`: "fresh",
		`{"mode": {"kind": "diloco", "outer": {"kind": "sgd", "speed": 1}}}`: "speed is unknown", `{"mode": 3}`: "one of async", `{"logger": "loud"}`: "debug",
	} {
		if err := Decode(settings, new(communicator.Config)); !errors.Is(err, protocol.ErrInvalid) || !strings.Contains(err.Error(), words) {
			t.Errorf("%s gave %v, want %q", settings, err, words)
		}
	}
}

func TestCodesAreTheHeaders(t *testing.T) {
	header, err := os.ReadFile("../../cmd/libbraid/braid.h")
	if err != nil {
		t.Fatal(err)
	}
	for name, cause := range map[string]error{
		"OK": nil, "PENDING": Pending{}, "INVALID": protocol.ErrInvalid, "NOT_STARTED": protocol.ErrNotStarted, "STOPPED": protocol.ErrStopped,
		"SUSPENDED": protocol.ErrSuspended, "READ_ONLY": protocol.ErrReadOnly, "MISMATCH": protocol.ErrMismatch, "REFUSED": protocol.ErrRefused,
		"UNCONFIRMED": protocol.ErrUnconfirmed, "UNREACHABLE": protocol.ErrUnreachable, "SHARD_LOST": protocol.ErrShardLost, "FENCED": protocol.ErrFenced,
		"DROPPED": protocol.ErrDropped, "CHECKPOINT": protocol.ErrCheckpoint, "RANK_LOST": protocol.ErrRankLost, "STALLED": protocol.ErrStalled,
		"EXCLUDED": collective.ErrExcluded, "RESIZED": collective.ErrResized, "CANCELLED": context.Canceled, "INTERNAL": protocol.ErrInternal,
		"FAILED": os.ErrPermission,
	} {
		if !regexp.MustCompile(`BRAID_` + name + ` = ` + strconv.Itoa(Code(cause)) + `\b`).Match(header) {
			t.Errorf("BRAID_%s is not %d", name, Code(cause))
		}
	}
}

func TestMessagesLeaveUsersNamesAlone(t *testing.T) {
	got := Message(errors.New(`push "Config.Size \" call Start": raise Config.MaxMerge, or call Start`))
	if want := `push "Config.Size \" call Start": raise max_merge=, or call start`; got != want {
		t.Fatal(got)
	}
}
