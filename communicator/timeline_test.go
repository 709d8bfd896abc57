package communicator_test

import (
	"bytes"
	"encoding/json"
	"io"
	"regexp"
	"testing"

	"github.com/braid-ml/braid/communicator"
)

func TestTimelineShowsCallsSendsAndWaits(t *testing.T) {
	const steps, n = 3, 1 << 15
	config := under(on(cluster(t, 1)[0]), communicator.Sync{})
	config.MinTrainers = 2
	rigs := team(t, 2, config, layout{n}, sgd)
	recording := must(communicator.StartTimeline())
	check(t, together(rigs, func(_ int, r *rig) error {
		if err := r.train(steps, 1); err != nil {
			return err
		}
		return r.Barrier(r.ctx, "end")
	}))
	must(rigs[0].pull())
	check(t, rigs[0].Flush(rigs[0].ctx))
	var file bytes.Buffer
	check(t, recording.Stop(&file))
	wantError(t, recording.Stop(io.Discard), communicator.ErrInvalid, "not running")

	var trace struct {
		TraceEvents []struct {
			Cat, Name string
			Args      struct{ Bytes int }
		}
	}
	check(t, json.Unmarshal(file.Bytes(), &trace))
	counts, sent := map[string]int{}, map[string]int{}
	batchOf := map[string]string{}
	for _, e := range trace.TraceEvents {
		if call := regexp.MustCompile(`^(\w+ "(\w+)") \((batch \d+)\)$`).FindStringSubmatch(e.Name); call != nil {
			e.Name, batchOf[call[2]] = call[1], call[3]
		}
		counts[e.Cat+": "+e.Name]++
		if e.Name == "send" {
			sent[e.Cat] += e.Args.Bytes
		}
	}
	for span, want := range map[string]int{
		`calls: push "w0"`: 2 * steps, `calls: push "emb"`: 2 * steps, `calls: pull "w0"`: 1, `calls: pull "emb"`: 1,
		"calls: step": 2 * steps, "calls: flush": 1, `calls: barrier "end"`: 2, "calls: start": 0,
		"waits: round": 2 * steps, "waits: barrier": 2, "waits: MinTrainers": 2,
		batchOf["w0"] + ": send": 2 * steps, batchOf["emb"] + ": send": 2 * steps,
	} {
		if counts[span] != want {
			t.Errorf("got %d of %s, want %d, in %v", counts[span], span, want, counts)
		}
	}
	// The trainer that closes a round gets the values with its answer, and the other fetches them.
	if got, pushed := sent[batchOf["w0"]], 2*steps*4*n; got < pushed || got > 2*pushed || counts[batchOf["w0"]+": fetch"] < steps {
		t.Errorf("the sends carried %d bytes for pushes of %d, in %v", got, pushed, counts)
	}
}
