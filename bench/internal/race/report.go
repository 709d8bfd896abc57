package race

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
)

// Target bounds a row's value. The zero Target only reports.
type Target struct {
	AtLeast float64 `json:"at_least,omitzero"`
	AtMost  float64 `json:"at_most,omitzero"`
}

// AtLeast is met by a value of x or more.
func AtLeast(x float64) Target { return Target{AtLeast: x} }

// AtMost is met by a value of x or less.
func AtMost(x float64) Target { return Target{AtMost: x} }

func (t Target) String() string {
	switch {
	case t.AtLeast != 0:
		return fmt.Sprint("≥ ", t.AtLeast)
	case t.AtMost != 0:
		return fmt.Sprint("≤ ", t.AtMost)
	}
	return ""
}

// Row is one comparison, or one figure of braid alone.
type Row struct {
	Part  string `json:"part"`
	Work  string `json:"work"`
	Unit  string `json:"unit"`
	Braid Figure `json:"braid"`
	Peer  Figure `json:"peer,omitzero"`
	// Kind says what Value is: "speed" is the peer's median over braid's, "ratio" braid's over the peer's, and "value" braid's own.
	Kind   string  `json:"kind"`
	Value  float64 `json:"value"`
	Target Target  `json:"target,omitzero"`
	Missed bool    `json:"missed"`
}

// Report is the result of a run, and the benchmark's JSON.
type Report struct {
	Machine  string            `json:"machine"`
	Command  string            `json:"command"`
	Versions map[string]string `json:"versions"`
	Rows     []Row             `json:"rows"`
	Skipped  []string          `json:"skipped,omitzero"`

	part string // the one under way
}

// Speed adds how many times as fast as the peer braid is. The figures are seconds for the same work.
func (r *Report) Speed(work string, braid, peer Figure, target Target) {
	r.add(Row{Work: work, Unit: Seconds, Braid: braid, Peer: peer, Kind: "speed", Value: peer.Median / braid.Median, Target: target})
}

// Ratio adds braid's figure as a multiple of a yardstick's.
func (r *Report) Ratio(work, unit string, braid, yardstick Figure, target Target) {
	r.add(Row{Work: work, Unit: unit, Braid: braid, Peer: yardstick, Kind: "ratio", Value: braid.Median / yardstick.Median, Target: target})
}

// Value adds a figure of braid alone.
func (r *Report) Value(work, unit string, braid Figure, target Target) {
	r.add(Row{Work: work, Unit: unit, Braid: braid, Kind: "value", Value: braid.Median, Target: target})
}

func (r *Report) add(row Row) {
	// Written so that NaN misses.
	met := (row.Target.AtLeast == 0 || row.Value >= row.Target.AtLeast) && (row.Target.AtMost == 0 || row.Value <= row.Target.AtMost)
	row.Part, row.Missed = r.part, !met
	r.Rows = append(r.Rows, row)
}

// Version notes that of a peer, as the peer itself gave it.
func (r *Report) Version(peer, version string) {
	if r.Versions == nil {
		r.Versions = map[string]string{}
	}
	r.Versions[peer] = strings.TrimSpace(version)
}

// Skip notes work that could not run, and why.
func (r *Report) Skip(reason error) {
	r.Skipped = append(r.Skipped, fmt.Sprintf("%s: %v", r.part, reason))
}

// Begin names the part whose rows follow.
func (r *Report) Begin(part string) { r.part = part }

// PrintPart writes the current part's rows as a table that is also Markdown.
func (r *Report) PrintPart(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 1, ' ', 0)
	line := func(cells ...string) { fmt.Fprintf(table, "| %s\t|\n", strings.Join(cells, "\t| ")) }
	fmt.Fprintf(table, "\n## %s\n\n", r.part)
	line("Work", "braid", "Beside", "Its figure", "Ratio", "Target")
	line(slices.Repeat([]string{"---"}, 6)...)
	for _, row := range r.Rows {
		if row.Part == r.part {
			line(row.cells()...)
		}
	}
	return table.Flush()
}

func (row Row) cells() []string {
	var peer, ratio string
	if row.Kind != "value" {
		peer, ratio = row.Peer.format(row.Unit), digits(row.Value)
	}
	if row.Kind == "speed" {
		ratio += " × as fast"
	}
	target := row.Target.String()
	if row.Missed {
		target += " **missed**"
	}
	return []string{row.Work, row.Braid.format(row.Unit), row.Peer.Name, peer, ratio, target}
}

// Conclude lists versions, misses and skips, and reports whether every target was measured and met.
func (r *Report) Conclude(w io.Writer) bool {
	fmt.Fprintf(w, "\n%s\n", r.Machine)
	for _, peer := range slices.Sorted(maps.Keys(r.Versions)) {
		fmt.Fprintln(w, peer, r.Versions[peer])
	}
	met := len(r.Skipped) == 0
	for _, row := range r.Rows {
		if row.Missed {
			met = false
			fmt.Fprintf(w, "missed: %s: %s: %s, want %s\n", row.Part, strings.TrimSuffix(row.Work+", beside "+row.Peer.Name, ", beside "), digits(row.Value), row.Target)
		}
	}
	for _, reason := range r.Skipped {
		fmt.Fprintln(w, "not run:", reason)
	}
	return met
}
