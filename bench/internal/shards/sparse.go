package shards

import (
	"github.com/braid-ml/braid/bench/internal/race"
	"github.com/braid-ml/braid/internal/gauge"
)

const sparseWork = "Pull and push of 4,096 rows, "

func (l *lab) sparseRows() error {
	clusters, err := l.clusters(allSetups)
	if err != nil {
		return err
	}
	var contenders []race.Contender
	batches := gauge.Zipf(gauge.Rows)
	for _, c := range clusters {
		s, err := l.table(c, gauge.Rows, batches)
		if err != nil {
			return err
		}
		contenders = append(contenders, l.calls(c.name, s.Step), l.calls(c.name+", pushing in the background", s.Overlap))
	}
	figures, err := race.Alternate(l.Rounds, contenders...)
	for _, f := range figures {
		var rates []float64
		for _, seconds := range f.Samples {
			rates = append(rates, gauge.BatchIDs/seconds/1e6)
		}
		l.Value(sparseWork+f.Name, "M rows/s", race.Of("braid", rates...), race.Target{})
	}
	return err
}
