package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/braid-ml/braid/communicator"
)

// result is what "braid train" prints.
type result struct {
	tally
	Seconds      float64  `json:"seconds"`
	TestAUC      *float64 `json:"test_auc,omitempty"`
	TestLogLoss  *float64 `json:"test_logloss,omitempty"`
	MissingParts []int    `json:"missing_parts,omitempty"`

	// These reach the launcher, but are not part of --json.
	Text  string `json:"text,omitempty"`
	Saved string `json:"saved,omitempty"`
}

// tally is the work of one part, or of several.
type tally struct {
	Examples    int64  `json:"examples"`
	Ledger      ledger `json:"ledger"`
	Interrupted bool   `json:"interrupted,omitempty"`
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

func (t *tally) add(other tally) {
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
