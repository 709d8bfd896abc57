package deploy_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// terminal is a shell that stays open on one machine, and ends at the first command that fails.
type terminal struct {
	*process
	home   string
	input  io.Writer
	blocks int
}

func (n *network) terminal(host int) *terminal {
	cmd := n.command(host, "bash", "-e")
	cmd.Dir = filepath.Join(n.dir, nodeName(host))
	input, err := cmd.StdinPipe()
	check(n.t, err, os.Mkdir(cmd.Dir, 0o755))
	term := &terminal{process: n.start(host, cmd), home: cmd.Dir, input: input}
	n.t.Cleanup(func() {
		for _, name := range []string{"shard.log", "train.log"} {
			if text, _ := os.ReadFile(filepath.Join(cmd.Dir, name)); n.t.Failed() {
				n.t.Logf("%s of %s:\n%s", name, nodeName(host), text)
			}
		}
	})
	term.run(`scp() { local to=${!#}; cp "${@:1:$#-1}" "../${to%:}"; }`)
	return term
}

func (term *terminal) run(block string) (output string) {
	term.t.Helper()
	before := len(term.text())
	term.blocks++
	_, err := fmt.Fprintf(term.input, "%s\necho done with block %d\n", block, term.blocks)
	check(term.t, err)
	term.prints(fmt.Sprintf("^done with block %d$", term.blocks))
	return term.text()[before:]
}

func TestWalkthrough(t *testing.T) {
	needs(t, "bash", "openssl", "awk")
	n := newNetwork(t, 3)
	machines := map[string]*terminal{}
	for host := range n.Hosts {
		machines[nodeName(host)] = n.terminal(host)
	}
	// After each of the page's waits, the cluster has so many shards and has lost so many.
	stages := [][2]int{{3, 0}, {2, 1}, {3, 1}, {3, 1}}
	page := read(t, "../docs/walkthrough.md")
	blocks := regexp.MustCompile("(?s)```sh\n# on ([^\n]*)\n(.*?)```").FindAllStringSubmatch(page, -1)
	if 2*len(blocks) != strings.Count(page, "```") {
		t.Fatal("a block of the page does not say where it goes")
	}
	for _, found := range blocks {
		block := found[2]
		if strings.Contains(block, "kill -9") {
			n.unplug(2)
		} else if strings.Contains(block, "braid shard") {
			n.Heal()
		}
		for name := range strings.SplitSeq(found[1], ", ") {
			machines[name].run(block)
		}
		if strings.Contains(block, "status --wait") {
			got := decode[status](t, machines["node1"].run("braid status --json"))
			if [2]int{len(got.Shards), got.Losses} != stages[0] || got.Replicas != 2 || got.Exposed > 0 {
				t.Fatalf("the status is %+v, want shards and losses of %v", got, stages[0])
			}
			stages = stages[1:]
		}
	}
	if len(stages) > 0 {
		t.Errorf("the page never reaches %v", stages)
	}
	checkPredictions(t, read(t, machines["node2"].home, "early.txt"))
	checkPredictions(t, read(t, machines["node1"].home, "final.txt"))
	machines["node3"].run("grep Trained train.log")
	if log := read(t, machines["node1"].home, "train.log"); !strings.Contains(log, "0 refused, 0 unconfirmed") {
		t.Errorf("the trainers that lived have lost pushes:\n%s", log)
	}
}
