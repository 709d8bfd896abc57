package dashboard

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/braid-ml/braid/internal/status"
)

// metrics has a registry of its own, since the program's is not braid's to fill.
func (s *server) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
	})
}

type collector struct{ *server }

// Describe names none, since they depend on what the node is.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(c.ctx, status.Patience)
	defer cancel()
	var collecting sync.WaitGroup
	defer collecting.Wait()
	if c.Shard {
		collecting.Go(func() { series{out: out}.cluster(c.survey()) })
	}
	series{out: out}.node(c.Reporter.Report(ctx, false))
	for _, report := range c.observer.Guests(ctx, c.String()) {
		series{out: out}.node(report)
	}
}

// series writes metrics with some labels. Users' names are only ever labels' values.
type series struct {
	out           chan<- prometheus.Metric
	names, values []string
}

func (s series) with(name, value string) series {
	return series{s.out, append(slices.Clip(s.names), name), append(slices.Clip(s.values), value)}
}

func (s series) put(kind prometheus.ValueType, name, help string, value float64) {
	desc := prometheus.NewDesc("braid_"+name, help, s.names, nil)
	metric, err := prometheus.NewConstMetric(desc, kind, value, s.values...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s.out <- metric
}

func (s series) gauge(name, help string, value float64) {
	s.put(prometheus.GaugeValue, name, help, value)
}

func (s series) counter(name, help string, value uint64) {
	s.put(prometheus.CounterValue, name+"_total", help, float64(value))
}

// Prometheus has a label "job" of its own.
const jobLabel = "job_name"

func (s series) node(r *status.Report) {
	s = s.with("node", r.Name)
	if h := r.Shard; h != nil {
		s.gauge("shard_memory_bytes", "Memory of the shard's partitions.", float64(h.Memory))
		s.gauge("shard_memory_limit_bytes", "Its limit, or 0 for none.", float64(h.MemoryLimit))
		s.gauge("shard_primaries", "Partitions that the shard serves.", float64(h.Primaries))
		s.gauge("shard_backups", "Its copies of other shards' partitions.", float64(h.Backups))
		for _, f := range h.Tables {
			s := s.with(jobLabel, f.Job).with("variable", f.Table)
			s.gauge("table_rows", "Rows in the shard's primaries.", float64(f.Rows))
			s.gauge("table_rows_limit", "Rows that they have room for.", float64(f.Room))
			s.gauge("table_bytes", "Their memory.", float64(f.Bytes))
		}
	}
	if r.Trainer != nil {
		s.with(jobLabel, r.Trainer.Job).trainer(r.Trainer, r.Uses)
	}
}

func (s series) trainer(t *status.Trainer, uses []status.Use) {
	s.with("role", t.Role).with("label", t.Label).gauge("trainer_info", "Always 1.", 1)
	s.gauge("step", "The trainer's step.", float64(t.Step))
	s.counter("steps", "Steps that it has made; for a rank, operations.", t.Steps)
	s.gauge("waiting_ratio", "Share of the last 10 s that it waited for other trainers.", t.Waiting)
	s.counter("sent_bytes", "Bytes sent to shards; for a rank, those of its tensors.", t.BytesSent)
	for name, value := range t.Scalars {
		s.with("name", name).gauge("scalar", "The last value that the program reported.", float64(value))
	}
	if t.Role == "rank" {
		return
	}
	s.counter("received_bytes", "Bytes received from shards.", t.BytesReceived)
	s.counter("pushes_accepted", "Pushes in the ledger.", t.Ledger.Accepted)
	s.counter("pushes_applied", "Pushes that were applied.", t.Ledger.Applied)
	s.counter("pushes_refused", "Pushes that were refused.", t.Ledger.Refused)
	s.counter("pushes_unconfirmed", "Pushes whose fate is unknown.", t.Ledger.Unconfirmed)
	s.counter("payloads_retried", "Payloads sent again after a connection dropped.", t.Ledger.Retried)
	s.gauge("staleness_mean", "Updates of others that a payload had missed.", t.Staleness.Mean)
	for _, u := range uses {
		s := s.with("variable", u.Variable)
		s.counter("variable_pushes", "Pushes of the variable.", u.Pushes)
		s.counter("variable_updates", "Updates into which they were merged.", u.Updates)
		s.counter("variable_payloads", "Payloads whose staleness was measured.", u.Payloads)
		s.counter("variable_missed_updates", "Updates of others that those had missed.", u.Missed)
	}
}

func (s series) cluster(c *status.Status) {
	found := map[string]float64{}
	for _, f := range c.Findings {
		found[f.Kind]++
	}
	for _, kind := range status.Kinds {
		s.with("kind", kind).gauge("findings", `What "braid status" finds wrong.`, found[kind])
	}
	if c.Coordinated {
		s.gauge("cluster_shards", "Shards, witnesses included.", float64(len(c.Shards)))
		s.gauge("cluster_trainers", "Trainers and ranks.", float64(len(c.Trainers)))
		s.gauge("cluster_exposed_partitions", "Partitions that lack a copy.", float64(c.Exposed))
		s.counter("cluster_lost_shards", "Shards lost without a drain.", uint64(c.Losses))
	}
}
