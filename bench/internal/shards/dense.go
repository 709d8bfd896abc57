package shards

import (
	"fmt"

	"github.com/braid-ml/braid/bench/internal/race"
)

var sizes = []int{4 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20, 64 << 20}

func denseWork(size int, s setup) string {
	return fmt.Sprintf("PushPull of %s, %s", race.Size(size), s.name)
}

// pushPulls returns a contender on each cluster.
func (l *lab) pushPulls(clusters []cluster, size int) (all []race.Contender, _ error) {
	for _, c := range clusters {
		d, err := l.dense(c, 1, size)
		if err != nil {
			return nil, err
		}
		all = append(all, l.calls("braid", d.PushPull))
	}
	return all, nil
}

func (l *lab) besideEcho() error {
	clusters, err := l.clusters(allSetups)
	if err != nil {
		return err
	}
	server, err := l.self(overTCP, "echo")
	for i := 0; i < len(sizes) && err == nil; i++ {
		err = l.scope(func() error { return l.besideEchoOf(sizes[i], clusters, server) })
	}
	return err
}

func (l *lab) besideEchoOf(size int, clusters []cluster, server *process) error {
	contenders, err := l.pushPulls(clusters, size)
	if err != nil {
		return err
	}
	whole, err := l.echo("echo", server, size, size)
	if contenders = append(contenders, whole); err == nil && size > streamPiece {
		var streamed race.Contender
		streamed, err = l.echo("streamed echo", server, size, streamPiece)
		contenders = append(contenders, streamed)
	}
	if err != nil {
		return err
	}
	figures, err := race.Alternate(l.Rounds, contenders...)
	if err != nil {
		return err
	}
	var targets map[setup]race.Target
	if size >= 256<<10 {
		targets = map[setup]race.Target{overTCP: race.AtMost(1.5), oneHost: race.AtMost(1)}
	}
	for i, c := range clusters {
		l.Ratio(denseWork(size, c.setup), race.Seconds, figures[i], race.Least(figures[len(clusters):]...), targets[c.setup])
	}
	return nil
}
