package status

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// Finding is something that is wrong, in words.
type Finding struct {
	Kind string `json:"kind"`
	Text string `json:"text"`
	// Node names the process at fault, if one is.
	Node string `json:"node,omitempty"`
}

// The kinds of findings.
const (
	NoCoordinator     = "no_coordinator"
	LostJob           = "lost_job"
	SilentNode        = "silent_node"
	MissingBackup     = "missing_backup"
	TableNearLimit    = "table_near_limit"
	ShardNearLimit    = "shard_near_limit"
	Straggler         = "straggler"
	StalledCollective = "stalled_collective"
	BrokenGroup       = "broken_group"
	NotFinite         = "not_finite"
)

// Kinds lists them all.
var Kinds = []string{NoCoordinator, LostJob, SilentNode, MissingBackup, TableNearLimit, ShardNearLimit, Straggler, StalledCollective, BrokenGroup, NotFinite}

const (
	nearTableLimit = 0.9
	nearShardLimit = 0.85 // it refuses new rows from 15/16 on
	// A straggler's steps take slowFactor times as long as the others', which each must have made minSteps in minPace seconds.
	slowFactor, minSteps, minPace = 2, 3, 3
)

func (s *Status) find(kind, node, format string, args ...any) {
	s.Findings = append(s.Findings, Finding{kind, fmt.Sprintf(format, args...), node})
}

// diagnose takes the reports of those that train, by job and role.
func (s *Status) diagnose(v survey, reports []*Report) {
	if v.failure != nil {
		s.find(NoCoordinator, "", "The coordinator does not answer: %v.", v.failure)
	}
	for _, job := range v.cluster.GetDetails() {
		if job.Failure != nil {
			s.find(LostJob, "", "Job %q is lost: %s.", job.Name, job.Failure.Text)
		}
	}
	for _, n := range s.Nodes {
		switch {
		case n.Health != Silent:
		case n.Role == "shard":
			s.find(SilentNode, n.Name, "The shard at %s does not answer. It is frozen, cut off or dead.", n.Addr)
		case n.Role != "reader":
			s.find(SilentNode, n.Name, "A straggler at best: %s does not answer. It is frozen, cut off or dead.", n.describe())
		}
	}
	s.checkBackups()
	s.checkLimits()
	for len(reports) > 0 {
		first, n := reports[0].Trainer, 1
		for n < len(reports) && reports[n].Trainer.Job == first.Job && reports[n].Trainer.Role == first.Role {
			n++
		}
		if !s.checkGroup(reports[:n]) {
			s.checkStragglers(reports[:n])
		}
		s.checkScalars(reports[:n])
		reports = reports[n:]
	}
}

// Title is the shortest name by which a user knows the node.
func (n Node) Title() string { return cmp.Or(n.Label, n.Name) }

func (n Node) describe() string {
	text := n.Name
	if n.Label != "" {
		text = fmt.Sprintf("%s (%s)", n.Label, n.Name)
	}
	if text += fmt.Sprintf(" of job %q", n.Job); n.Addr != "" {
		text += " at " + n.Addr
	}
	return text
}

func (s *Status) checkBackups() {
	if s.Exposed == 0 {
		return
	}
	holders, remedy := 0, "If this lasts, the other shards lack the memory for it."
	for _, shard := range s.Shards {
		if !shard.Witness && shard.Health == OK {
			holders++
		}
	}
	if slices.ContainsFunc(s.Partitions, func(p Partition) bool { return p.Joiner != "" }) {
		remedy = "New copies are catching up."
	} else if holders < s.Replicas {
		remedy = "Start another shard."
	}
	s.find(MissingBackup, "", "Missing backup: %d of %d partitions have fewer than %d copies, and would be lost with their shard. %s",
		s.Exposed, len(s.Partitions), s.Replicas, remedy)
}

func (s *Status) checkLimits() {
	var largest Variable
	for _, v := range s.Variables {
		if v.Bytes > largest.Bytes {
			largest = v
		}
		switch {
		case v.Full < nearTableLimit:
		case v.MaxBytes > 0:
			s.find(TableNearLimit, "", "Table %q of job %q is near its limit: its %d rows are %s of what MaxBytes of %s holds. At the limit, new rows replace old and rare ones.",
				v.Name, v.Job, v.Shape[0], percent(v.Full), Bytes(float64(v.MaxBytes)))
		default:
			s.find(TableNearLimit, "", "Table %q of job %q is near its limit: its %d rows are %s of what its partitions hold. Set MaxBytes, or start it on more shards.",
				v.Name, v.Job, v.Shape[0], percent(v.Full))
		}
	}
	for _, shard := range s.Shards {
		if used := ratio(shard.Memory, shard.MemoryLimit); used >= nearShardLimit {
			culprit := ""
			if largest.Name != "" {
				culprit = fmt.Sprintf(" The largest variable is the %s %q of job %q.", largest.Kind, largest.Name, largest.Job)
			}
			s.find(ShardNearLimit, shard.Name, "The shard at %s is near its limit: it uses %s of its %s, and refuses new rows from 94%% on.%s Add shards, set MaxBytes on tables, or raise --max-memory.",
				shard.Addr, percent(used), Bytes(float64(shard.MemoryLimit)), culprit)
		}
	}
}

// checkGroup reports whether a collective group is at a standstill.
func (s *Status) checkGroup(ranks []*Report) bool {
	if i := slices.IndexFunc(ranks, func(r *Report) bool { return r.Broken != "" }); i >= 0 {
		s.find(BrokenGroup, "", "Group %q is broken: %s.", ranks[i].Trainer.Job, ranks[i].Broken)
		return true
	}
	var longest *Report
	for _, r := range ranks {
		if r.Stall != nil && (longest == nil || r.Stall.Seconds > longest.Stall.Seconds) {
			longest = r
		}
	}
	if longest != nil {
		s.find(StalledCollective, "", "Stalled collective in group %q: %s has waited %.0f s in %s; %s.",
			longest.Trainer.Job, longest.Trainer.Title(), longest.Stall.Seconds, longest.Stall.Operation, longest.Stall.Cause)
	}
	return longest != nil
}

// ownTime bounds the seconds that a step takes apart from waiting for others. Trainers that keep
// in step all make as many, so only this tells the slow one. The waiting is known from samples.
func (p Pace) ownTime() (least, likely, most float64) {
	n, busy := float64(p.Samples), 1-ratio(p.Waits, p.Samples)
	smoothed := (busy*n + 1) / (n + 2)
	margin := 2 * math.Sqrt(smoothed*(1-smoothed)/n)
	steps := float64(p.Steps)
	return (busy - margin) * p.Seconds / (steps + 1), busy * p.Seconds / max(steps, 1), min(busy+margin, 1) * p.Seconds / max(steps-1, 1)
}

func (s *Status) checkStragglers(trainers []*Report) {
	waited := map[string]float64{}
	var paces []Pace
	for _, r := range trainers {
		for _, name := range r.Awaited {
			waited[name] = max(waited[name], r.Stuck)
		}
		if r.Pace.Steps >= minSteps && r.Pace.Seconds >= minPace {
			paces = append(paces, r.Pace)
		}
	}
	slices.SortFunc(paces, func(a, b Pace) int {
		_, _, x := a.ownTime()
		_, _, y := b.ownTime()
		return cmp.Compare(x, y)
	})
	for _, t := range s.Trainers {
		if seconds := waited[t.Name]; seconds > 0 {
			s.find(Straggler, t.Name, "Straggler: %s has kept others waiting for %.0f s to finish a step.", t.describe(), seconds)
		}
	}
	if len(paces) == 0 {
		return
	}
	_, usual, bound := paces[(len(paces)-1)/2].ownTime()
	for _, r := range trainers {
		p, t := r.Pace, r.Trainer
		switch least, likely, _ := p.ownTime(); {
		case waited[t.Name] > 0 || p.Excused || p.Seconds < minPace || 2*p.Waits > p.Samples || least <= slowFactor*bound:
		case p.Steps == 0:
			s.find(Straggler, t.Name, "Straggler: %s has made no step for %.0f s, while the others go on.", t.describe(), p.Seconds)
		case usual == 0:
			s.find(Straggler, t.Name, "Straggler: %s takes %s for a step, and the others do little but wait for it.", t.describe(), duration(likely))
		default:
			s.find(Straggler, t.Name, "Straggler: %s takes %s for a step, where the others take %s.", t.describe(), duration(likely), duration(usual))
		}
	}
}

func (s *Status) checkScalars(trainers []*Report) {
	bad := map[string][]string{}
	for _, r := range trainers {
		for name, value := range r.Trainer.Scalars {
			if !value.Finite() {
				bad[name] = append(bad[name], r.Trainer.Title())
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(bad)) {
		who := strings.Join(bad[name], ", ")
		if len(bad[name]) > 3 {
			who = fmt.Sprint(len(bad[name]), " trainers")
		}
		s.find(NotFinite, "", "The last %q of job %q is NaN or Inf on %s.", name, trainers[0].Trainer.Job, who)
	}
}
