package status

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/go-units"
)

// A table for people shows so many rows, and a row so many scalars.
const maxRows, maxShownScalars = 64, 4

// Table is part of a Status in words, for a terminal or a page. Its cells are Plain.
type Table struct {
	Title string
	Head  []string
	Rows  [][]string
	More  int // rows that were left out
}

func (t *Table) add(cells ...any) {
	if len(t.Rows) == maxRows {
		t.More++
		return
	}
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = Plain(fmt.Sprint(cell))
	}
	t.Rows = append(t.Rows, row)
}

// Plain quotes text that has characters which would act on a terminal, or not show.
func Plain(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// Tables returns those that have rows.
func (s *Status) Tables() []Table {
	return slices.DeleteFunc([]Table{s.trainerTable(), s.variableTable(), s.shardTable(), s.otherTable()}, func(t Table) bool { return len(t.Rows) == 0 })
}

func (s *Status) trainerTable() Table {
	t := Table{Title: "Trainers", Head: []string{"Trainer", "Job", "Address", "Health", "Step", "Steps/s", "Waiting", "Pushes", "Applied", "Refused", "Unconfirmed", "Reports"}}
	for _, r := range s.Trainers {
		l, addr := r.Ledger, cmp.Or(r.Addr, "-")
		switch {
		case r.Health == Silent:
			t.add(r.Title(), r.Job, addr, r.Health, "-", "-", "-", "-", "-", "-", "-", "")
		case r.Role == "rank":
			t.add(r.Title(), r.Job, addr, r.Health, r.Step, Figure(r.Throughput), percent(r.Waiting), "-", "-", "-", "-", r.news())
		default:
			t.add(r.Title(), r.Job, addr, r.Health, r.Step, Figure(r.Throughput), percent(r.Waiting), l.Accepted, l.Applied, l.Refused, l.Unconfirmed, r.news())
		}
	}
	return t
}

func (t Trainer) news() string {
	var news []string
	for i, name := range slices.Sorted(maps.Keys(t.Scalars)) {
		if i == maxShownScalars {
			news = append(news, fmt.Sprint(len(t.Scalars)-i, " more"))
			break
		}
		news = append(news, Plain(name)+" "+Figure(float64(t.Scalars[name])))
	}
	if t.WaitingFor != "" {
		news = append(news, "waiting for "+Plain(t.WaitingFor))
	}
	return strings.Join(news, ", ")
}

func (s *Status) variableTable() Table {
	t := Table{Title: "Variables", Head: []string{"Variable", "Job", "Mode", "Size", "Memory", "Partitions", "Copies", "Updates/s", "Merge", "Staleness"}}
	for _, v := range s.Variables {
		size, memory, merge, staleness := strings.ReplaceAll(strings.Trim(fmt.Sprint(v.Shape), "[]"), " ", " x "), Bytes(float64(v.Bytes)), "-", "-"
		if v.Kind == "table" {
			size = fmt.Sprintf("%d rows of %d", v.Shape[0], v.Shape[1])
		}
		if v.MaxBytes > 0 {
			memory += " of " + Bytes(float64(v.MaxBytes))
		}
		if v.MergeFactor > 0 {
			merge, staleness = fmt.Sprintf("%.1f", v.MergeFactor), fmt.Sprintf("%.1f, max %d", v.Staleness.Mean, v.Staleness.Max)
		}
		t.add(v.Name, v.Job, cmp.Or(v.Mode, "-"), size, memory, v.Partitions, v.Copies, Figure(v.UpdateRate), merge, staleness)
	}
	return t
}

func (s *Status) shardTable() Table {
	t := Table{Title: "Shards", Head: []string{"Shard", "Health", "Memory", "Host", "Primaries", "Backups", "Roles"}}
	for _, shard := range s.Shards {
		t.add(shard.Title(), shard.Health, shard.Usage(), shard.Host, shard.Primaries, shard.Backups, shard.Roles())
	}
	return t
}

// Title is the shard's address, if it has one.
func (s Shard) Title() string { return cmp.Or(s.Addr, "embedded") }

// Usage is the shard's memory in words.
func (s Shard) Usage() string {
	switch {
	case s.Health == Silent:
		return "-"
	case s.MemoryLimit > 0:
		return Bytes(float64(s.Memory)) + " of " + Bytes(float64(s.MemoryLimit))
	}
	return Bytes(float64(s.Memory))
}

// Roles lists the shard's parts in the cluster.
func (m Member) Roles() string {
	var roles []string
	for i, has := range []bool{m.Leader, m.Voter, m.Witness, m.Draining, m.Silent} {
		if has {
			roles = append(roles, []string{"leader", "voter", "witness", "draining", "silent"}[i])
		}
	}
	return strings.Join(roles, ", ")
}

func (s *Status) otherTable() Table {
	t := Table{Title: "Other nodes", Head: []string{"Node", "Role", "Job", "Health", "Address"}}
	for _, n := range s.Nodes {
		if n.Role == "reader" || n.Role == "seed" {
			t.add(n.Title(), n.Role, cmp.Or(n.Job, "-"), n.Health, n.Addr)
		}
	}
	return t
}

// Figure writes a number with four digits, or all those before the point.
func Figure(x float64) string {
	if size := math.Abs(x); size >= 1000 && size < 1e9 {
		return strconv.FormatFloat(x, 'f', 0, 64)
	}
	return strconv.FormatFloat(x, 'g', 4, 64)
}

// Bytes writes a size.
func Bytes(n float64) string {
	return units.CustomSize("%.4g %s", n, 1024, []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB"})
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func duration(seconds float64) string {
	if seconds < 1 {
		return fmt.Sprintf("%.3g ms", min(1000*seconds, 999))
	}
	return fmt.Sprintf("%.1f s", seconds)
}
