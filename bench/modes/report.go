package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"text/tabwriter"
)

// report is all that was measured, as -json writes it.
type report struct {
	Machine string   `json:"machine"`
	Args    []string `json:"args"`
	Links   []string `json:"links,omitempty"`
	Runs    []run    `json:"runs"`
	Targets []target `json:"targets"`
	Skipped []string `json:"skipped,omitempty"`
}

type target struct {
	What   string  `json:"what"`
	Figure float64 `json:"figure"`
	Want   string  `json:"want"`
	Met    bool    `json:"met"`
}

// atLeast holds a figure to a limit, and returns a table's cell for it. The format is the
// limit's. NaN is the figure of runs that were left out or failed, and is not judged.
func (r *report) atLeast(what string, figure, limit float64, format string) string {
	return r.judge(target{what, figure, "at least " + fmt.Sprintf(format, limit), figure >= limit})
}

func (r *report) atMost(what string, figure, limit float64, format string) string {
	return r.judge(target{what, figure, "at most " + fmt.Sprintf(format, limit), figure <= limit})
}

func (r *report) judge(t target) string {
	if math.IsNaN(t.Figure) {
		return t.Want + ": not measured"
	}
	if r.Targets = append(r.Targets, t); t.Met {
		return t.Want + ": met"
	}
	return t.Want + ": MISSED"
}

func (r *report) save(path string) error {
	if path == "" {
		return nil
	}
	data, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o666)
}

// conclude lists what went wrong. A run that failed is always an error; a miss or a skip only under check.
func (r *report) conclude(check bool) error {
	fmt.Println()
	missed, failed := 0, 0
	for _, t := range r.Targets {
		if !t.Met {
			missed++
			fmt.Printf("missed: %s is %.4g, want %s\n", t.What, t.Figure, t.Want)
		}
	}
	for _, run := range r.Runs {
		if run.Error != "" {
			failed++
			fmt.Printf("failed: %s, seed %d\n", run.label(), run.Seed)
		}
	}
	summary := fmt.Sprintf("targets: %d met, %d missed; runs: %d made, %d failed; experiments skipped: %d",
		len(r.Targets)-missed, missed, len(r.Runs), failed, len(r.Skipped))
	switch {
	case failed > 0, check && missed+len(r.Skipped) > 0:
		return errors.New(summary)
	case check && len(r.Targets) == 0:
		return errors.New("-check has nothing to check: these runs have no target, or lack their baseline")
	}
	fmt.Println(summary)
	return nil
}

// table prints rows of cells that are separated by tabs.
func table(rows []string) {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "\n%s\n", strings.Join(rows, "\n"))
	w.Flush()
}

// cell formats a figure that may not have been measured.
func cell(format string, figure float64) string {
	if math.IsNaN(figure) {
		return "-"
	}
	return fmt.Sprintf(format, figure)
}
