package dashboard

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"html/template"
	"io"
	"math"
	"net"
	"path/filepath"
	"slices"
	"sync"

	"github.com/google/renameio/v2"

	"github.com/braid-ml/braid/internal/status"
)

var (
	//go:embed page.html
	layout string
	//go:embed page.css
	style string
	//go:embed page.js
	script string

	page = sync.OnceValue(func() *template.Template {
		return template.Must(template.New("page").Funcs(template.FuncMap{"plain": status.Plain, "figure": status.Figure}).Parse(layout))
	})
	// policy has the browser run only this style and script, and load nothing.
	policy = fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'", digest(style), digest(script))
)

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// The map shows so many processes, and so many cells for a shard's copies.
const maxCards, maxCells = 256, 48

type view struct {
	*status.Status
	Live         bool
	Note, Policy string
	Style        template.CSS
	Script       template.JS
	Charts       []chart
	Machines     []*machine
	Hidden       int // processes that the map leaves out
}

// chart is the plots of one job.
type chart struct {
	Job    string
	Legend []line
	Plots  []*plot
	Capped bool
}

type machine struct {
	Addr             string
	Trainers, Shards []card
}

type card struct {
	Name, Title, Health string
	Colour              int // 0 for one that has no curves
	Trouble             bool
	Trainer             status.Trainer
	Shard               status.Shard
	Cells               []bool // true for a primary
}

// Save writes the page of a job that has ended, under a note on how that went.
func Save(path string, s *status.Status, note string) error {
	file, err := renameio.NewPendingFile(path, renameio.WithPermissions(0o666), renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // it only removes a file that was not finished
	if err := render(file, s, false, note); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

func render(w io.Writer, s *status.Status, live bool, note string) error {
	v := &view{Status: s, Live: live, Note: note, Policy: policy, Style: template.CSS(style), Script: template.JS(script)}
	colours := map[string]int{}
	for tracks := s.Tracks; len(tracks) > 0; {
		n := slices.IndexFunc(tracks, func(t status.Track) bool { return t.Job != tracks[0].Job })
		if n < 0 {
			n = len(tracks)
		}
		for i, t := range tracks[:n] {
			colours[t.Name] = i + 1
		}
		v.Charts, tracks = append(v.Charts, chartOf(tracks[:n])), tracks[n:]
	}
	v.drawMap(colours)
	buffer := bufio.NewWriter(w)
	return errors.Join(page().Execute(buffer, v), buffer.Flush())
}

var headings = map[string]plot{
	status.ThroughputCurve: {Title: "Throughput", Unit: "steps/s"},
	status.TrafficCurve:    {Title: "Traffic"},
	status.StalenessCurve:  {Title: "Staleness", Unit: "updates missed"},
}

// chartOf has the loss first, then the program's other scalars, then braid's own measures.
func chartOf(tracks []status.Track) chart {
	c := chart{Job: tracks[0].Job, Capped: len(tracks) == status.MaxTracks}
	type key struct {
		name   string
		scalar bool
	}
	own := []key{{name: status.ThroughputCurve}, {name: status.TrafficCurve}, {name: status.StalenessCurve}}
	var scalars []key
	lines := map[key][]line{}
	began, ended := math.Inf(1), math.Inf(-1)
	for i, t := range tracks {
		c.Legend = append(c.Legend, line{Title: t.Title(), Colour: i + 1})
		for _, curve := range t.Curves {
			if len(curve.Points) == 0 {
				continue
			}
			k := key{curve.Name, curve.Scalar}
			if k.scalar && lines[k] == nil {
				scalars = append(scalars, k)
			}
			lines[k] = append(lines[k], line{Title: t.Title(), Colour: i + 1, points: curve.Points})
			began, ended = min(began, float64(curve.Points[0][0])), max(ended, float64(curve.Points[len(curve.Points)-1][0]))
		}
	}
	order := func(k key) string {
		if k.name == "loss" {
			return ""
		}
		return k.name
	}
	slices.SortFunc(scalars, func(a, b key) int { return cmp.Compare(order(a), order(b)) })
	for _, k := range append(scalars, own...) {
		p := plot{Title: k.name}
		if !k.scalar {
			p = headings[k.name]
		}
		if p.Lines = lines[k]; len(p.Lines) > 0 {
			p.draw(began, ended, status.Curve{Name: k.name, Scalar: k.scalar})
		}
		c.Plots = append(c.Plots, &p)
	}
	return c
}

// drawMap puts the processes on their machines, the shards first.
func (v *view) drawMap(colours map[string]int) {
	cards := 0
	place := func(addr string, c card, among func(*machine) *[]card) {
		if cards++; cards > maxCards {
			v.Hidden++
			return
		}
		ip, _, _ := net.SplitHostPort(addr)
		i := slices.IndexFunc(v.Machines, func(m *machine) bool { return m.Addr == ip })
		if i < 0 {
			i, v.Machines = len(v.Machines), append(v.Machines, &machine{Addr: ip})
		}
		c.Trouble = slices.ContainsFunc(v.Findings, func(f status.Finding) bool { return f.Node == c.Name })
		list := among(v.Machines[i])
		*list = append(*list, c)
	}
	for _, s := range v.Shards {
		c := card{Name: s.Name, Title: s.Title(), Health: s.Health, Shard: s}
		for i, copies := 0, s.Primaries+s.Backups; i < min(copies, maxCells); i++ {
			c.Cells = append(c.Cells, i*copies < s.Primaries*min(copies, maxCells))
		}
		place(s.Addr, c, func(m *machine) *[]card { return &m.Shards })
	}
	for _, t := range v.Trainers {
		place(t.Addr, card{Name: t.Name, Title: t.Title(), Health: t.Health, Colour: colours[t.Name], Trainer: t}, func(m *machine) *[]card { return &m.Trainers })
	}
}
