package council

import (
	"slices"

	"github.com/braid-ml/braid/internal/wire"
)

// Ballot is who votes, as a shard's own log has it. While the voters change, the old and the new each need
// a majority. So the loss of one new voter may end the coordinator, which a council's one list does not show.
type Ballot struct {
	index uint64
	sides [][]*wire.Shard
}

// Ballot returns that of the last entry that this shard has applied.
func (c *Council) Ballot() Ballot {
	b := Ballot{index: c.log.applied}
	for _, ids := range [][]uint64{c.log.config.GetVoters(), c.log.config.GetVotersOutgoing()} {
		if len(ids) > 0 {
			b.sides = append(b.sides, slices.DeleteFunc(slices.Clone(c.machine.Voters()), func(s *wire.Shard) bool { return !slices.Contains(ids, s.Id) }))
		}
	}
	return b
}

// Consult gives the client of a shard what that shard's log says.
func (c *Client) Consult(b Ballot) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ballot = b
}

// sides returns the sets of voters that each need a majority. The log of a shard that has lost its vote is stale.
func (c *Client) sides() [][]*wire.Shard {
	sides := [][]*wire.Shard{c.council.GetVoters()}
	if c.council != nil && c.ballot.index >= c.council.Index {
		sides = append(sides, c.ballot.sides...)
	}
	return sides
}
