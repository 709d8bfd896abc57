package status

import (
	"time"

	"github.com/braid-ml/braid/internal/wire"
)

// Status is a cluster at one time. Its JSON is that of "braid status --json".
type Status struct {
	Time       time.Time   `json:"time"`
	Findings   []Finding   `json:"findings"`
	Nodes      []Node      `json:"nodes"`
	Shards     []Shard     `json:"shards"`
	Trainers   []Trainer   `json:"trainers"`
	Variables  []Variable  `json:"variables"`
	Partitions []Partition `json:"partitions"`
	Summary
	// Coordinated says whether a coordinator gave the summary, the variables and the partitions.
	Coordinated bool    `json:"-"`
	Tracks      []Track `json:"-"`
}

// Summary has the fields of actors.Status, less the shards.
type Summary struct {
	Jobs     []string `json:"jobs"`
	Replicas int      `json:"replicas"`
	Exposed  int      `json:"exposed"`
	Settled  bool     `json:"settled"`
	Losses   int      `json:"losses"`
}

// Member is actors.ShardStatus.
type Member struct {
	Name      string `json:"name"`
	Addr      string `json:"addr"`
	Host      string `json:"host"`
	Witness   bool   `json:"witness"`
	Voter     bool   `json:"voter"`
	Leader    bool   `json:"leader"`
	Draining  bool   `json:"draining"`
	Silent    bool   `json:"silent"`
	Primaries int    `json:"primaries"`
	Backups   int    `json:"backups"`
}

// Summarize reads the coordinator's answer, less its details.
func Summarize(got *wire.Status) (s Summary, members []Member) {
	s = Summary{
		Jobs: append([]string{}, got.GetJobs()...), Replicas: int(got.GetReplicas()), Exposed: int(got.GetExposed()),
		Settled: got.GetSeated() && got.GetMoving() == 0, Losses: int(got.GetLosses()),
	}
	for _, m := range got.GetMembers() {
		s.Settled = s.Settled && !m.Silent && !m.Draining
		members = append(members, Member{
			Name: m.Shard.GetName(), Addr: m.Shard.GetAddr(), Host: m.Shard.GetHost(), Witness: m.Shard.GetWitness(),
			Voter: m.Voter, Leader: m.Leader, Draining: m.Draining, Silent: m.Silent,
			Primaries: int(m.Primaries), Backups: int(m.Backups),
		})
	}
	return s, members
}

// Node is any process of the cluster.
type Node struct {
	Name   string `json:"name"`
	Role   string `json:"role"`
	Addr   string `json:"addr"`
	Job    string `json:"job,omitempty"`
	Label  string `json:"label,omitempty"`
	Health string `json:"health"`
}

// Shard is a Member, with what it says of itself.
type Shard struct {
	Member
	Health      string `json:"health"`
	Memory      int64  `json:"memory"`
	MemoryLimit int64  `json:"memory_limit"`
}

// Variable sums up what the shards and the present trainers know of one.
type Variable struct {
	Job  string `json:"job"`
	Name string `json:"name"`
	// Kind is "dense" or "table". A table's shape is its rows and its dim.
	Kind  string  `json:"kind"`
	Shape []int64 `json:"shape"`
	Mode  string  `json:"mode,omitempty"`
	// Size counts its values, and Bytes the memory of one copy, with the rule's state.
	Size     int64 `json:"size"`
	Bytes    int64 `json:"bytes"`
	MaxBytes int64 `json:"max_bytes,omitempty"`
	// Full is a table's share of the rows that it has room for.
	Full float64 `json:"full,omitempty"`
	// Each of its Partitions has at least so many Copies.
	Partitions  int       `json:"partitions"`
	Copies      int       `json:"copies"`
	UpdateRate  float64   `json:"update_rate"`
	MergeFactor float64   `json:"merge_factor"`
	Staleness   Staleness `json:"staleness"`
}

// Partition names the shards that hold one.
type Partition struct {
	ID        uint64   `json:"id"`
	Job       string   `json:"job"`
	Variables []string `json:"variables"`
	Primary   string   `json:"primary"`
	Backups   []string `json:"backups"`
	// Joiner has a copy that is catching up.
	Joiner string `json:"joiner,omitempty"`
}

// Track is one trainer's curves.
type Track struct {
	Node
	Curves []Curve
}
