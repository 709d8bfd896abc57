package mesh

import (
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// Set is some ranks of a mesh, which run operations among themselves.
type Set struct {
	mesh  *Mesh
	id    uint64
	ranks []int // ascending; nil while only others have used the set

	joins     []uint64 // how often each rank of the mesh has joined
	issued    uint64   // this rank's calls since it last did
	unnamed   int
	lines     map[lineKey]*line
	spare     *line     // the last that was emptied
	matching  []*intent // room for those of one operation
	residuals map[string]*residual
}

// Set returns the set of these ranks, which must ascend and include this one. Each kind has sets of its own.
func (m *Mesh) Set(kind string, ranks []int) *Set {
	h := fnv.New64a()
	h.Write([]byte(kind))
	for _, rank := range ranks {
		h.Write(binary.AppendUvarint(nil, uint64(rank)))
	}
	m.lock()
	defer m.mu.Unlock()
	s := m.set(h.Sum64())
	if s.ranks == nil {
		s.ranks = slices.Clone(ranks)
	}
	return s
}

func (m *Mesh) set(id uint64) *Set {
	s := m.sets[id]
	if s == nil {
		s = &Set{
			mesh: m, id: id, joins: make([]uint64, len(m.ranks)), matching: make([]*intent, len(m.ranks)),
			lines: map[lineKey]*line{}, residuals: map[string]*residual{},
		}
		m.sets[id] = s
	}
	return s
}

// intent is one rank's call.
type intent struct {
	wire.Intent
	data   []byte      // if it is eager
	part   link.Buffer // is data, for a fold
	buffer *link.Buffer
	op     *Op // if it is this rank's
}

// line holds the calls of one name between two joins. Each rank's first matches every other's first.
type line struct {
	lineKey
	intents [][]*intent // for each rank of the mesh
	matched int
}

type lineKey struct {
	name  string
	round uint64
	join  bool
}

func (m *Mesh) heardIntent(p *peer) error {
	in := m.intents.get()
	in.buffer = p.take()
	message, data := p.head.split(in.buffer.B)
	if err := in.UnmarshalVT(message); err != nil {
		return err
	}
	in.data, m.called = data, m.ticks
	m.set(in.Set).record(p.rank, in)
	return nil
}

func (s *Set) record(rank int, in *intent) {
	key := lineKey{in.Name, s.joins[rank], in.Join}
	l := s.lines[key]
	if l == nil {
		if l, s.spare = s.spare, nil; l == nil {
			l = &line{intents: make([][]*intent, len(s.joins))}
		}
		l.lineKey, l.matched, s.lines[key] = key, 0, l
	}
	if o := in.op; o != nil {
		o.line, o.turn = l, l.matched+len(l.intents[rank])
	}
	l.intents[rank] = append(l.intents[rank], in)
	if in.op != nil && s.mesh.deserted {
		in.op.failIfDeserted()
	}
	if !in.Join {
		s.match(l)
		return
	}
	s.joins[rank]++
	for _, l := range s.lines {
		s.match(l)
	}
}

// awaits reports whether a rank has yet to make call number turn of a line. One that has joined never will.
func (s *Set) awaits(l *line, turn, rank int) bool {
	return l.matched+len(l.intents[rank]) <= turn && s.joins[rank] <= l.round
}

// match starts the line's operations that every rank has called.
func (s *Set) match(l *line) {
	awaited := func(rank int) bool {
		p := s.mesh.ranks[rank]
		return s.awaits(l, l.matched, rank) && (p == nil || !p.left)
	}
	for s.ranks != nil && !slices.ContainsFunc(s.ranks, awaited) {
		intents, more := s.matching, false
		for rank, queued := range l.intents {
			if len(queued) > 0 {
				if intents[rank], queued[0] = queued[0], nil; len(queued) == 1 {
					l.intents[rank] = queued[:0]
				} else {
					l.intents[rank], more = queued[1:], true
				}
			}
		}
		if own := intents[s.mesh.config.Rank]; own != nil && !own.op.ended.Load() {
			own.op.start(intents)
		}
		for _, in := range intents {
			if in != nil {
				in.buffer.Release()
				*in = intent{}
				s.mesh.intents.put(in)
			}
		}
		clear(intents) // so that the set does not keep the caller's tensors alive
		if l.matched++; !more {
			delete(s.lines, l.lineKey)
			s.spare = l
			return
		}
	}
}

// missing returns the ranks that o waits for, if it has not started.
func (o *Op) missing() (ranks []int) {
	for _, rank := range o.set.ranks {
		if !o.started && o.set.awaits(o.line, o.turn, rank) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// failIfDeserted ends o if a rank that it waits for has said goodbye. Every rank sees that alike.
func (o *Op) failIfDeserted() {
	for _, rank := range o.missing() {
		if p := o.mesh.ranks[rank]; p != nil && p.left {
			o.end(protocol.Errorf(protocol.ErrRankLost,
				"%s has left the group without calling it; a rank that has run out of data should call Join first", p.label))
			return
		}
	}
}

// laggards says who keeps o waiting, and what the first of them waits for instead.
func (o *Op) laggards() string {
	missing := o.missing()
	if len(missing) == 0 {
		return "all ranks have called it, and its data is on the way"
	}
	text := "missing " + nameRanks(missing)
	for _, s := range o.mesh.sets {
		for _, l := range s.lines {
			if queued := l.intents[missing[0]]; len(queued) > 0 && len(l.intents[o.mesh.config.Rank]) == 0 {
				return fmt.Sprintf("%s, while rank %d has called %q (%s)", text, missing[0], l.name, excerpt(queued[0].Terms, 0))
			}
		}
	}
	return text
}

// disagreement returns nil if all intents have the same terms.
func disagreement(intents []*intent, own string) error {
	if !slices.ContainsFunc(intents, func(in *intent) bool { return in != nil && in.Terms != own }) {
		return nil
	}
	var order []string
	callers, common := map[string][]int{}, len(own)
	for rank, in := range intents {
		if in == nil {
			continue
		}
		if callers[in.Terms] == nil {
			order = append(order, in.Terms)
		}
		callers[in.Terms] = append(callers[in.Terms], rank)
		for !strings.HasPrefix(in.Terms, own[:common]) {
			common--
		}
	}
	for i, terms := range order {
		order[i] = nameRanks(callers[terms]) + " passed " + excerpt(terms, common)
	}
	return protocol.Errorf(protocol.ErrMismatch, "the ranks disagree: %s", strings.Join(order, "; "))
}

// excerpt shortens the terms of a large group of tensors to what is around a place.
func excerpt(terms string, at int) string {
	const margin = 60
	if len(terms) > at+2*margin {
		terms = terms[:at+margin] + "…"
	}
	if at > 3*margin {
		return fmt.Sprintf("%s…%s (differing from tensor %d on)", terms[:margin], terms[at-margin:], strings.Count(terms[:at], "]"))
	}
	return terms
}

func nameRanks(ranks []int) string {
	numbers := make([]string, len(ranks))
	for i, rank := range ranks {
		numbers[i] = strconv.Itoa(rank)
	}
	if len(ranks) == 1 {
		return "rank " + numbers[0]
	}
	return "ranks " + strings.Join(numbers, ", ")
}
