package communicator_test

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/geo"
)

// An epoch's chunk n pushes to row n of a table. Each of the first trainers halts in its fourth chunk.
const epochChunks, firstTrainers, haltAt = 60, 4, 4

var elasticModes = map[string]communicator.Mode{
	"async": communicator.Async{}, "sync": communicator.Sync{}, "geo": communicator.Geo{Steps: 2, Combine: geo.Sum},
}

func init() {
	if os.Getenv("BRAID_TEST_ROLE") != "lessee" {
		return
	}
	if err := runLessee(); err != nil {
		fmt.Println("error:", err)
	}
	os.Exit(0)
}

// runLessee prints the chunks that it has leased when it halts, and at the end. While halted it obeys lines of input.
func runLessee() error {
	halts := os.Getenv("BRAID_TEST_HALTS") != ""
	c := must(communicator.New(communicator.Config{
		Mode: elasticModes[os.Getenv("BRAID_TEST_MODE")], Seeds: []string{os.Getenv("BRAID_TEST_SEEDS")}, MinTrainers: firstTrainers, Logger: quiet,
	}))
	seen, d, orders := table(c, "seen", 1), must(c.Data("d", epochChunks)), bufio.NewScanner(os.Stdin)
	if err := c.Start(bg); err != nil {
		return err
	}
	fmt.Println("up")
	var leased []string
	errAbandoned := errors.New("abandoned")
	train := func(chunk int) error {
		if leased = append(leased, strconv.Itoa(chunk)); halts && len(leased) == haltAt {
			fmt.Println(strings.Join(leased, " "))
			if orders.Scan(); orders.Text() == "suspend" {
				return errAbandoned
			}
		}
		return errors.Join(seen.Push(bg, []uint64{uint64(chunk)}, []float32{-1}), c.Step(bg))
	}
	for {
		chunk, ok, err := d.Lease(bg)
		if err != nil {
			return err
		}
		if !ok {
			break
		}
		if err = train(chunk); errors.Is(err, errAbandoned) {
			fmt.Println(c.Suspend(bg))
			orders.Scan()
			err = c.Resume(bg)
		} else if err == nil {
			err = d.Done(bg, chunk)
		}
		if err != nil {
			return err
		}
	}
	if err := c.Stop(bg); err != nil && !errors.Is(err, communicator.ErrUnconfirmed) {
		return err
	}
	fmt.Println(strings.Join(leased, " "))
	return nil
}

func (p *process) leased() (chunks []int) {
	p.t.Helper()
	line := p.line()
	for _, word := range strings.Fields(line) {
		chunk, err := strconv.Atoi(word)
		if err != nil {
			p.t.Fatal(line)
		}
		chunks = append(chunks, chunk)
	}
	return chunks
}

func TestEpochCoversItsDataWhoeverDies(t *testing.T) {
	t.Parallel()
	for name, mode := range elasticModes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			shard := cluster(t, 1)[0]
			settings := []string{"SEEDS=" + shard.addr, "MODE=" + name}
			var first [firstTrainers]*process
			var atHalt [firstTrainers][]int
			for i := range first {
				first[i] = spawn(t, "lessee", append(settings, "HALTS=1")...)
			}
			for i, p := range first {
				atHalt[i] = p.leased()
			}
			killed, frozen, suspended, survivor := first[0], first[1], first[2], first[3]
			fmt.Fprintln(suspended.stdin, "suspend")
			if said := suspended.line(); said != "<nil>" {
				t.Fatal(said)
			}
			suspended.freeze()
			frozen.freeze()
			killed.kill()
			late := spawn(t, "lessee", settings...)
			fmt.Fprintln(survivor.stdin, "go on")
			all := slices.Concat(atHalt[0], survivor.leased(), late.leased())

			reader := started(t, reading(on(shard)))
			rows := rowsOf(t, table(reader, "seen", 1), upTo(epochChunks)...)
			for _, p := range []*process{frozen, suspended} {
				p.thaw()
				fmt.Fprintln(p.stdin, "go on")
				all = append(all, p.leased()...)
			}

			// The dead hold the chunk that they halted in, and those that they had yet to report.
			mayRepeat := slices.Concat(atHalt[0], atHalt[1], atHalt[2][haltAt-1:])
			times := make([]int, epochChunks)
			for _, chunk := range all {
				times[chunk]++
			}
			for chunk, n := range times {
				_, averaged := mode.(communicator.Sync)
				if n == 0 || rows[chunk] <= 0 || n > 2 || n == 2 && !slices.Contains(mayRepeat, chunk) || !averaged && (rows[chunk] < 1 || rows[chunk] > float32(n)) {
					t.Errorf("chunk %d was leased %d times, and its row is %v; the dead held %v", chunk, n, rows[chunk], mayRepeat)
				}
			}
			if len(all) < epochChunks+3 {
				t.Errorf("%d leases, though three trainers left a chunk unfinished", len(all))
			}
			wantProgress(t, must(started(t, on(shard)).Data("d", epochChunks)), epochChunks, 0, len(all)-epochChunks)
		})
	}
}
