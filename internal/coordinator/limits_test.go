package coordinator

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// refusalOf returns the error with which a machine answers a session's first request at once, if it does.
// It is story.ask without the twin, which would take minutes at these sizes.
func refusalOf(m *Machine, session uint64, c *wire.Control) error {
	c.Session, c.Number = session, 1
	for _, a := range m.Apply(&wire.Event{What: &wire.Event_Asked_{Asked: &wire.Event_Asked{Node: fmt.Sprint("t", session), Control: c}}}) {
		if a.Session == session {
			return a.Err
		}
	}
	return nil
}

func TestSessionsJobsAndShardsHaveLimits(t *testing.T) {
	open := func(job uint64) *wire.Control {
		return &wire.Control{Command: &wire.Control_Open{Open: &wire.Open{Job: fmt.Sprint(job), Role: wire.Open_ROLE_TRAINER}}}
	}
	for _, c := range []struct {
		want    string
		room    uint64
		request func(i uint64) *wire.Control
	}{
		{"4096 trainers and readers", maxSessions, func(i uint64) *wire.Control { return open(i % 8) }},
		{"1024 jobs", maxJobs, open},
		{"1024 shards", maxMembers - 1, func(i uint64) *wire.Control {
			return &wire.Control{Command: &wire.Control_Enlist{Enlist: &wire.Enlist{Shard: shard(2 + i)}}}
		}},
	} {
		m := newStory(t, 1).Machine
		for i := range c.room {
			if err := refusalOf(m, 1+i, c.request(i)); err != nil {
				t.Fatalf("number %d of %s: %v", i, c.want, err)
			}
		}
		if err := refusalOf(m, 1+c.room, c.request(c.room)); !errors.Is(err, protocol.ErrInvalid) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("one more than %s got %v", c.want, err)
		}
	}
}

func TestDeclarationsOverTheLimitsPlaceNothing(t *testing.T) {
	many := make([]int64, maxVariables+1)
	for i := range many {
		many[i] = 1
	}
	for want, lengths := range map[string][]int64{
		"too large": {protocol.MaxValues + 1}, "limit of 262144": {protocol.MaxValues, 1}, "over 65536 variables": many,
	} {
		s := newStory(t, 1)
		s.join(1)
		key := s.declare(1, lengths...)
		if s.ends(key, protocol.ErrInvalid); !strings.Contains(s.answers[key].Err.Error(), want) || len(s.jobs["j"].seats) > 0 {
			t.Errorf("got %v and %d partitions, want %q", s.answers[key].Err, len(s.jobs["j"].seats), want)
		}
	}
}

func TestBlobsOfAllJobsHaveALimit(t *testing.T) {
	m, blob := blank(), make([]byte, protocol.MaxBlob) // never touched, so it takes no memory
	for i := range maxClusterBlobs / protocol.MaxBlob {
		if err := m.store(m.newJob(fmt.Sprint(i)), "b", blob); err != nil {
			t.Fatal(err)
		}
	}
	if err := m.store(m.newJob("last"), "b", blob[:1]); !errors.Is(err, protocol.ErrInvalid) {
		t.Fatal("one more byte gave", err)
	}
}
