package status

import (
	"encoding/json"
	"math"
)

// Report is what one process says of itself. It crosses the network as JSON.
type Report struct {
	Name string `json:"name"`
	// Guest is the HTTP address that the process was given, while another has it.
	Guest string    `json:"guest,omitempty"`
	Shard *Holdings `json:"shard,omitempty"`

	// The rest is of a trainer, a reader or a rank.
	Trainer *Trainer `json:"trainer,omitempty"`
	Uses    []Use    `json:"uses,omitempty"`
	Pace    Pace     `json:"pace"`
	// Awaited names the nodes whose steps it waits for, and Stuck is for how many seconds, once that is long.
	Awaited []string `json:"awaited,omitempty"`
	Stuck   float64  `json:"stuck,omitempty"`
	Stall   *Stall   `json:"stall,omitempty"`
	// Broken says why a rank's group can run nothing.
	Broken string  `json:"broken,omitempty"`
	Curves []Curve `json:"curves,omitempty"`
}

// The health of a node.
const (
	OK        = "ok"
	Joining   = "joining"
	Suspended = "suspended"
	Draining  = "draining"
	Broken    = "broken"
	Silent    = "silent"
	Finished  = "finished"
)

// Holdings is what a shard holds.
type Holdings struct {
	Memory      int64  `json:"memory"`
	MemoryLimit int64  `json:"memory_limit"`
	Primaries   int    `json:"primaries"`
	Backups     int    `json:"backups"`
	Tables      []Fill `json:"tables,omitempty"`
}

// Fill sums up a shard's primaries of one table.
type Fill struct {
	Job   string `json:"job"`
	Table string `json:"table"`
	Rows  int64  `json:"rows"`
	Room  int64  `json:"room"` // for so many rows in all
	Bytes int64  `json:"bytes"`
}

// Trainer is a trainer, a reader or a rank. A rank's steps are its operations, and it sends its tensors.
type Trainer struct {
	Node
	Step uint64 `json:"step"`
	// Steps counts its own, while Step may skip to the job's.
	Steps uint64 `json:"steps"`
	// Throughput is steps a second, and Waiting the share of its time that it waits for others, both of late.
	Throughput    float64           `json:"throughput"`
	Waiting       float64           `json:"waiting"`
	WaitingFor    string            `json:"waiting_for,omitempty"`
	Ledger        Ledger            `json:"ledger"`
	BytesSent     uint64            `json:"bytes_sent"`
	BytesReceived uint64            `json:"bytes_received"`
	Staleness     Staleness         `json:"staleness"`
	Scalars       map[string]Number `json:"scalars"`
}

// Ledger is communicator.Ledger.
type Ledger struct {
	Accepted    uint64 `json:"accepted"`
	Applied     uint64 `json:"applied"`
	Refused     uint64 `json:"refused"`
	Unconfirmed uint64 `json:"unconfirmed"`
	Retried     uint64 `json:"retried"`
}

// Staleness is as in package communicator.
type Staleness struct {
	Mean float64 `json:"mean"`
	Max  uint64  `json:"max"`
}

// Use is what one trainer has done with a variable since it last joined the job.
type Use struct {
	Variable string `json:"variable"`
	Mode     string `json:"mode"`
	// Its Pushes were merged into so many Updates, of late at Rate a second.
	Pushes  uint64  `json:"pushes"`
	Updates uint64  `json:"updates"`
	Rate    float64 `json:"rate"`
	// Its Payloads had Missed so many updates of others in all, and MostMissed at once.
	Payloads   uint64 `json:"payloads"`
	Missed     uint64 `json:"missed"`
	MostMissed uint64 `json:"most_missed"`
}

// Stall is an operation that other ranks have long failed to call.
type Stall struct {
	Operation string  `json:"operation"`
	Cause     string  `json:"cause"`
	Seconds   float64 `json:"seconds"`
}

// Curve is one measure over time.
type Curve struct {
	// Name is a scalar's, or else one of the constants below.
	Name   string `json:"name"`
	Scalar bool   `json:"scalar,omitempty"`
	// Points are seconds since 1970, and values.
	Points [][2]Number `json:"points"`
}

// The curves of every trainer.
const (
	ThroughputCurve = "throughput"
	TrafficCurve    = "traffic"
	StalenessCurve  = "staleness"
)

// Number is a float that JSON can carry: NaN and Inf become null, which reads as NaN.
type Number float64

// Finite reports whether n is neither NaN nor Inf.
func (n Number) Finite() bool { return math.Abs(float64(n)) <= math.MaxFloat64 }

// MarshalJSON implements json.Marshaler.
func (n Number) MarshalJSON() ([]byte, error) {
	if !n.Finite() {
		return []byte("null"), nil
	}
	return json.Marshal(float64(n))
}

// UnmarshalJSON implements json.Unmarshaler.
func (n *Number) UnmarshalJSON(text []byte) error {
	*n = Number(math.NaN())
	return json.Unmarshal(text, (*float64)(n))
}
