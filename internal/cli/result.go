package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/vbauerster/mpb/v8/decor"

	"github.com/braid-ml/braid/communicator"
)

// result is what "braid train" prints.
type result struct {
	tally
	Seconds      float64  `json:"seconds"`
	TestAUC      *float64 `json:"test_auc,omitempty"`
	TestLogLoss  *float64 `json:"test_logloss,omitempty"`
	MissingParts []int    `json:"missing_parts,omitempty"`
	coverage

	// These reach the launcher, but are not part of --json.
	Text  string `json:"text,omitempty"`
	Saved string `json:"saved,omitempty"`
}

// coverage is how much of the data the job has trained on.
type coverage struct {
	Chunks   int `json:"chunks"`
	Done     int `json:"done_chunks"`
	Repeated int `json:"repeated_chunks"`
}

// tally is the work of one part, or of several.
type tally struct {
	Examples      int64     `json:"examples"`
	Ledger        ledger    `json:"ledger"`
	BytesSent     uint64    `json:"bytes_sent"`
	BytesReceived uint64    `json:"bytes_received"`
	Staleness     staleness `json:"staleness"`
	Interrupted   bool      `json:"interrupted,omitempty"`
}

type staleness struct {
	Mean float64 `json:"mean"`
	Max  uint64  `json:"max"`
}

type ledger struct {
	Accepted    uint64 `json:"accepted"`
	Applied     uint64 `json:"applied"`
	Refused     uint64 `json:"refused"`
	Unconfirmed uint64 `json:"unconfirmed"`
}

func ledgerOf(c *communicator.Communicator) ledger {
	l := c.Ledger()
	return ledger{l.Accepted, l.Applied, l.Refused, l.Unconfirmed}
}

func (l ledger) String() string {
	return fmt.Sprintf("%d pushes: %d applied, %d refused, %d unconfirmed", l.Accepted, l.Applied, l.Refused, l.Unconfirmed)
}

// measure takes the communicator's counts so far.
func (t *tally) measure(c *communicator.Communicator) {
	traffic, stale := c.Traffic(), c.Staleness()
	t.Ledger, t.Staleness = ledgerOf(c), staleness{stale.Mean, stale.Max}
	t.BytesSent, t.BytesReceived = traffic.Sent, traffic.Received
}

func (t *tally) add(other tally) {
	// A part's mean counts in proportion to its pushes.
	share := float64(other.Ledger.Accepted) / float64(max(t.Ledger.Accepted+other.Ledger.Accepted, 1))
	t.Staleness.Mean += share * (other.Staleness.Mean - t.Staleness.Mean)
	t.Staleness.Max = max(t.Staleness.Max, other.Staleness.Max)
	t.BytesSent += other.BytesSent
	t.BytesReceived += other.BytesReceived
	t.Examples += other.Examples
	t.Ledger.Accepted += other.Ledger.Accepted
	t.Ledger.Applied += other.Ledger.Applied
	t.Ledger.Refused += other.Ledger.Refused
	t.Ledger.Unconfirmed += other.Ledger.Unconfirmed
	t.Interrupted = t.Interrupted || other.Interrupted
}

func (r result) print(w io.Writer, asJSON bool) error {
	if asJSON {
		r.Text, r.Saved = "", ""
		return json.NewEncoder(w).Encode(r)
	}
	lines := []string{fmt.Sprintf("Trained on %d examples in %.1f s (%v).", r.Examples, r.Seconds, r.Ledger)}
	if r.BytesSent+r.BytesReceived > 0 {
		lines = append(lines, fmt.Sprintf("Sent % .1f to the shards, and received % .1f.", decor.SizeB1000(r.BytesSent), decor.SizeB1000(r.BytesReceived)))
	}
	if r.Repeated > 0 && !r.Interrupted {
		lines = append(lines, fmt.Sprintf("%d of the %d chunks of data were repeated for trainers that died or left.", r.Repeated, r.Chunks))
	}
	if r.Text != "" {
		lines = append(lines, strings.TrimRight(r.Text, "\n"))
	}
	if r.Saved != "" && r.Interrupted {
		lines = append(lines, "Training was interrupted. Saved the model so far in "+r.Saved)
	} else if r.Saved != "" {
		lines = append(lines, "Saved the model in "+r.Saved)
	}
	_, err := fmt.Fprintln(w, strings.Join(lines, "\n"))
	return err
}
