package coordinator

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/braid-ml/braid/internal/wire"
)

// story drives a machine. Session n lives on node "tn", shard n has the id n, and shards acknowledge at once unless held.
// Every event also goes to a machine loaded from a snapshot, which must do the same.
type story struct {
	*Machine
	t        *testing.T
	number   uint64
	answers  map[Key]Answer
	awaited  map[uint64][]uint64
	requests map[Key]*wire.Control
	hold     bool
}

func shard(id uint64) *wire.Shard {
	return &wire.Shard{Id: id, Name: fmt.Sprint("s", id), Addr: fmt.Sprint("addr", id), Host: fmt.Sprint("host", id)}
}

func newStory(t *testing.T, shards uint64) *story {
	s := &story{
		Machine: New(&wire.Enlist{Shard: shard(1)}, 100), t: t,
		answers: map[Key]Answer{}, awaited: map[uint64][]uint64{}, requests: map[Key]*wire.Control{},
	}
	for id := uint64(2); id <= shards; id++ {
		s.enlist(&wire.Enlist{Shard: shard(id)})
	}
	return s
}

func (s *story) apply(event *wire.Event) {
	s.t.Helper()
	twin := Load(proto.CloneOf(s.Snapshot()))
	answers, again := s.Apply(event), twin.Apply(event)
	if !proto.Equal(s.Snapshot(), twin.Snapshot()) || len(answers) != len(again) {
		s.t.Fatalf("after %v the machine is\n%v\nbut one from a snapshot is\n%v", event, s.Snapshot(), twin.Snapshot())
	}
	for _, a := range answers {
		s.answers[a.Key] = a
	}
	for _, m := range s.Members() {
		if !s.hold && m.Applied < m.Due {
			s.acknowledge(m.Id)
			return
		}
	}
}

func (s *story) acknowledge(id uint64) {
	s.apply(&wire.Event{What: &wire.Event_Applied_{Applied: &wire.Event_Applied{Member: id, Version: s.Tell(id, 0).Version}}})
}

func (s *story) presence(p *wire.Event_Presence) {
	s.apply(&wire.Event{What: &wire.Event_Presence_{Presence: p}})
}
func (s *story) removal(r *wire.Event_Removal) {
	s.apply(&wire.Event{What: &wire.Event_Removal_{Removal: r}})
}
func (s *story) kill(node string) { s.removal(&wire.Event_Removal{Node: node, Cause: "killed"}) }

// ofShard sends a request in a session of its own.
func (s *story) ofShard(c *wire.Control) Key { return s.ask(1000+s.number, c) }

func (s *story) enlist(e *wire.Enlist) {
	s.done(s.ofShard(&wire.Control{Command: &wire.Control_Enlist{Enlist: e}}))
}

func (s *story) ask(session uint64, c *wire.Control) Key {
	s.number++
	c.Session, c.Number, c.Awaited = session, s.number, s.awaited[session]
	key := Key{session, s.number}
	s.awaited[session], s.requests[key] = append(slices.Clone(c.Awaited), s.number), c
	s.repeat(key)
	return key
}

func (s *story) repeat(key Key) {
	delete(s.answers, key)
	s.apply(&wire.Event{What: &wire.Event_Asked_{Asked: &wire.Event_Asked{Node: fmt.Sprint("t", key.Session), Control: s.requests[key]}}})
}

func (s *story) open(session uint64, role wire.Open_Role, fresh bool) Key {
	return s.ask(session, &wire.Control{Command: &wire.Control_Open{Open: &wire.Open{Job: "j", Role: role, Fresh: fresh}}})
}

func (s *story) join(sessions ...uint64) {
	for _, id := range sessions {
		s.done(s.open(id, wire.Open_ROLE_TRAINER, false))
	}
}

func (s *story) plain(session uint64, p wire.Plain) Key {
	return s.ask(session, &wire.Control{Command: &wire.Control_Plain{Plain: p}})
}

func (s *story) declare(session uint64, lengths ...int64) Key {
	d := new(wire.Declare)
	for i, n := range lengths {
		d.Variables = append(d.Variables, &wire.Variable{Name: fmt.Sprint("v", i), Shape: []int64{n}, Rule: &wire.Rule{Kind: wire.Rule_KIND_SGD, Rate: 1}})
	}
	return s.ask(session, &wire.Control{Command: &wire.Control_Declare{Declare: d}})
}

func (s *story) barrier(session uint64) Key {
	return s.ask(session, &wire.Control{Command: &wire.Control_Barrier{Barrier: "b"}})
}

func (s *story) ends(key Key, want error) *wire.Outcome {
	s.t.Helper()
	a, ok := s.answers[key]
	if !ok || !errors.Is(a.Err, want) {
		s.t.Fatalf("request %v: answered %v with %v, want %v", key, ok, a.Err, want)
	}
	return a.Outcome
}

func (s *story) done(key Key) *wire.Outcome {
	s.t.Helper()
	return s.ends(key, nil)
}

func (s *story) waiting(key Key) {
	s.t.Helper()
	if a, ok := s.answers[key]; ok {
		s.t.Fatalf("request %v was answered early: %+v", key, a)
	}
}
