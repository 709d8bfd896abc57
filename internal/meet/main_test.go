package meet_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/braid-ml/braid/collective"
	"github.com/braid-ml/braid/internal/meet"
)

// programs are what the test binary runs when it is started as a rank.
var programs = map[string]func(context.Context) error{"sum": sum, "elastic": elastic}

func TestMain(m *testing.M) {
	if len(os.Args) < 2 || programs[os.Args[1]] == nil {
		goleak.VerifyTestMain(m)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	err := programs[os.Args[1]](ctx)
	if cancel(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// sum is the one program that every launcher starts. It adds up the ranks, counted from 1.
func sum(ctx context.Context) error {
	g, err := collective.Init(ctx, collective.Config{})
	if err != nil {
		return err
	}
	defer g.Close()
	data := []int64{int64(g.Rank() + 1)}
	if err := collective.Allreduce(ctx, g, "grad", data, collective.Sum); err != nil {
		return err
	}
	fmt.Printf("rank %d of %d, %d here, sum %d\n", g.Rank(), g.Size(), g.LocalSize(), data[0])
	return nil
}

// elastic prints each roster, by its members' hosts. It forms at each line of input, when a pipe breaks, and when a newcomer waits.
func elastic(ctx context.Context) error {
	timeout, err := time.ParseDuration(os.Args[3])
	if err != nil {
		return err
	}
	n, err := meet.Open(ctx, meet.Config{Elastic: true, Host: os.Args[2], Timeout: timeout})
	if err != nil {
		return err
	}
	defer n.Close()
	asked := make(chan struct{})
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			asked <- struct{}{}
		}
	}()
	fmt.Println("open")
	for <-asked; ctx.Err() == nil; {
		r, err := n.Form(ctx)
		if err != nil {
			fmt.Println("error:", err)
			<-asked
			continue
		}
		var hosts []string
		broken := make(chan struct{}, len(r.Pipes))
		for rank, pipe := range r.Pipes {
			if hosts = append(hosts, r.Members[rank].Host); pipe != nil {
				go func() {
					_, _ = pipe.Read(make([]byte, 1))
					broken <- struct{}{}
				}()
			}
		}
		fmt.Println("group:", strings.Join(hosts, " "))
		for again := false; !again; {
			select {
			case <-broken:
				again = true
			case <-asked:
				again = true
			case <-time.After(10 * time.Millisecond):
				again = n.Waiting()
			}
		}
		for _, pipe := range r.Pipes {
			if pipe != nil {
				pipe.Close()
			}
		}
	}
	return ctx.Err()
}
