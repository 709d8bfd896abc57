package merge

import (
	"cmp"

	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/internal/codec"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/partition"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/rowcache"
	"github.com/braid-ml/braid/internal/rowstore"
	"github.com/braid-ml/braid/internal/wire"
)

// localFlights is the sender's side of a LocalTable. With each partition, a flight
// pushes the rows that moved, asks which others have changed, and fetches those of them that are cached.
// So a shard need not know what any trainer holds.
type localFlights struct {
	rule     geo.Rule
	initial  func([]float32, uint64)
	journeys []journey
}

type journey struct {
	cursor uint64 // in the partition's changes

	begun, listed bool
	start         uint64 // the cursor when the flight began
	unsent        []rowcache.Row
	payload       rowcache.Payload
	unfetched     []uint64
	fetching      []uint64
}

func newLocalFlights(config Config, v *wire.Variable) localFlights {
	// DiLoCo uses the rule only for movement that joins no round.
	return localFlights{cmp.Or(geo.Rule(config.Mode.Combine), geo.Overlap), rowstore.Initial(v), make([]journey, len(config.Routes))}
}

func (t *LocalTable) freeze(Want) {
	for i := range t.journeys {
		j := &t.journeys[i]
		j.begun, j.listed, j.start = false, t.lanes[i].want&Fetch == 0, j.cursor
	}
}

func (t *LocalTable) fill(route int, call *link.Call) bool {
	l, j := &t.lanes[route], &t.journeys[route]
	if spec, _ := t.codec(l.want&Rest != 0); !j.begun && l.want&Send != 0 {
		j.unsent = t.cache.Unsent(route, spec, l.want&Rest != 0)
	}
	for j.begun = true; len(j.unsent) > 0; {
		if t.pack(l, j, call) {
			return true
		}
	}
	if j.unsent != nil {
		j.unsent = nil
		t.cache.Unpin(route)
	}
	n := min(len(j.unfetched), protocol.RowsPerCall(t.dim))
	switch {
	case n > 0:
		j.fetching, j.unfetched = j.unfetched[:n], j.unfetched[n:]
		call.Request.Op, call.Request.Exchange = wire.Op_OP_FETCH, &wire.Exchange{Answer: partition.CodecOf(t.Compression.Pull)}
		call.Body, call.Expect = partition.PackIDs(j.fetching), partition.FoundBound(t.Compression.Pull.Format, n, t.dim)
	case !j.listed:
		t.terms(l, call)
		call.Request.Op, call.Request.Version, call.Request.Cursor = wire.Op_OP_CHANGES, j.start, j.cursor
	default:
		return false
	}
	return true
}

// pack makes a payload of the next unsent rows, unless none of them has moved.
func (t *LocalTable) pack(l *lane, j *journey, call *link.Call) bool {
	out, n := &j.payload, min(len(j.unsent), protocol.RowsPerCall(t.dim))
	t.cache.Take(j.unsent[:n], out, t.rule == geo.Blend)
	if j.unsent = j.unsent[n:]; len(out.IDs) == 0 {
		return false
	}
	x := t.terms(l, call)
	x.Combine, x.Coded, x.More = uint32(t.rule), true, len(j.unsent) > 0
	x.Answer, call.Request.Cursor = partition.CodecOf(t.Compression.Pull), j.cursor // how, and as of when, the bases were read
	spec, feedback := t.codec(l.want&Rest != 0)
	var decoded []float32
	if !spec.Exact() {
		decoded = out.Sent
	}
	call.Body = partition.SqueezeRows(spec.Format, out.IDs, out.Values, decoded, t.dim)
	if t.cache.Sending(out, feedback && spec.Format != codec.Raw); t.rule == geo.Overlap {
		x.Dots = out.Dots
	}
	if counted(t.variable) {
		x.Counts = out.Meta
	}
	return true
}

func (t *LocalTable) install(route int, call *link.Call) (err error) {
	l, j, reply := &t.lanes[route], &t.journeys[route], &call.Reply
	switch call.Request.Op {
	case wire.Op_OP_EXCHANGE:
		if len(reply.Shares) == 0 {
			reply.Shares = []float32{1}
		}
		t.cache.Settle(&j.payload, t.rule, reply.Shares)
	case wire.Op_OP_CHANGES:
		for _, rate := range reply.Rates {
			t.cache.SetRate(rate)
		}
		if j.listed = !reply.More; call.Answer == nil { // the round is still open
			return nil
		}
		news := rowcache.News{All: reply.Forgotten, Refresh: l.want&Exact != 0, Lazy: l.want&Lazy != 0}
		if news.IDs, err = partition.UnpackIDs(call.Answer.B, nil, partition.ChangesPerCall); err == nil {
			j.cursor, j.unfetched = reply.Cursor, t.cache.Changed(route, news)
		}
	default:
		room, rows := partition.Floats(len(j.fetching) * t.dim)
		defer room.Release()
		if err = partition.UnpackFound(call.Answer.Bytes(), j.fetching, rows, t.initial); err == nil {
			t.cache.Arrive(j.fetching, rows)
		}
	}
	if err != nil {
		return protocol.Errorf(protocol.ErrInternal, "a shard's answer to %v on %q cannot be read: %v", call.Request.Op, t.variable.Name, err)
	}
	return nil
}

func (t *LocalTable) refuse(route int, call *link.Call) {
	if j := &t.journeys[route]; Writes(call) {
		t.cache.Discard(&j.payload)
	} else {
		j.listed = true
	}
}
