package mesh

import (
	"context"
	"fmt"
	"sync"

	"github.com/braid-ml/braid/internal/codec"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/quota"
	"github.com/braid-ml/braid/internal/reduce"
	"github.com/braid-ml/braid/internal/wire"
)

const (
	maxSummands = 4096
	// summandOverhead covers the bookkeeping of one, and slotOverhead that of each that it waits for.
	summandOverhead, slotOverhead = 512, 8
)

// Summer is a shard's part in collectives: it sums segments for the ranks of any group.
// It keeps nothing of a group once its ranks have gone. The zero Summer has no memory limit.
type Summer struct {
	Quota *quota.Quota

	mu     sync.Mutex
	groups map[string]*sumGroup // by topic
}

type sumGroup struct {
	pipes int // under the summer's lock

	mu        sync.Mutex
	account   quota.Account
	sums      map[sumKey]*openSum
	residuals map[uint64][]float32
}

type sumKey struct {
	rank        uint32
	id, segment uint64
}

type openSum struct {
	parts   []*summand
	missing int
}

type summand struct {
	wire.Summand
	from   *sumPipe
	op     uint64
	buffer *link.Buffer
	data   []byte
	cost   int64 // held until it has been answered
}

// Serve sums for one rank until it hangs up or ctx ends, and closes the pipe.
func (s *Summer) Serve(ctx context.Context, pipe *link.Pipe) error {
	p := &sumPipe{pipe: pipe, group: s.enter(pipe.Topic), wake: make(chan struct{}, 1)}
	defer s.leave(pipe.Topic)
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	wg.Go(func() { p.write(ctx) })
	wg.Go(func() {
		<-ctx.Done()
		pipe.Close()
	})
	return p.read()
}

func (s *Summer) enter(topic string) *sumGroup {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.groups[topic]
	if g == nil {
		g = &sumGroup{account: quota.Account{Quota: s.Quota}, sums: map[sumKey]*openSum{}, residuals: map[uint64][]float32{}}
		if s.groups == nil {
			s.groups = map[string]*sumGroup{}
		}
		s.groups[topic] = g
	}
	g.pipes++
	return g
}

func (s *Summer) leave(topic string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.groups[topic]
	if g.pipes--; g.pipes == 0 {
		g.account.Close()
		delete(s.groups, topic)
	}
}

func (in *summand) rule() reduce.Rule {
	return reduce.Rule{Type: reduce.Type(in.Type), Pre: in.Pre, Post: in.Post, Divisor: int(in.Divisor)}
}

func (in *summand) spec() codec.Spec {
	c := in.Codec
	return codec.Spec{Format: codec.Format(c.GetFormat()), Pick: codec.Pick(c.GetPick()), Share: c.GetShare()}
}

func (in *summand) check() error {
	rule, spec := in.rule(), in.spec()
	if in.Index >= in.Count || in.Count > maxSummands || in.Bytes == 0 || in.Bytes > maxSegment || !rule.Type.Valid() ||
		int(in.Bytes)%rule.Type.Size() != 0 || spec.Exact() && len(in.data) != int(in.Bytes) || !spec.Exact() && rule.Type != reduce.Float32 {
		return fmt.Errorf("part %d of %d, for %d bytes of type %d, is malformed", in.Index, in.Count, in.Bytes, in.Type)
	}
	if err := spec.Check(); err != nil {
		return err
	}
	return rule.Check()
}

// add returns the segment's parts once it has all of them, and the residual that the caller must give back.
func (g *sumGroup) add(in *summand) (parts []*summand, kept []float32, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	in.cost = int64(max(len(in.buffer.B), int(in.Bytes))) + summandOverhead + slotOverhead*int64(in.Count)
	if err := g.account.Take(in.cost); err != nil {
		return nil, nil, err
	}
	key := sumKey{in.Rank, in.Id, in.Segment}
	sum := g.sums[key]
	if sum == nil {
		sum = &openSum{parts: make([]*summand, in.Count), missing: int(in.Count)}
		g.sums[key] = sum
	}
	if len(sum.parts) != int(in.Count) || sum.parts[in.Index] != nil {
		return nil, nil, errStray
	}
	sum.parts[in.Index] = in
	if sum.missing--; sum.missing > 0 {
		return nil, nil, nil
	}
	delete(g.sums, key)
	if spec := in.spec(); !spec.Exact() && !spec.Rounds() {
		kept = g.residuals[in.Residual]
		if delete(g.residuals, in.Residual); len(kept) != int(in.Bytes/4) {
			if err := g.account.Take(int64(in.Bytes) + summandOverhead); err != nil {
				return nil, nil, err
			}
			kept = make([]float32, in.Bytes/4)
		}
	}
	return sum.parts, kept, nil
}
