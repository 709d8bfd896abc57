package meet_test

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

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
	n, err := meet.Open(ctx, meet.Config{})
	if err != nil {
		return err
	}
	defer n.Close()
	r, err := n.Form(ctx)
	if err != nil {
		return err
	}
	total, local := int64(r.Rank+1), 0
	for rank, pipe := range r.Pipes {
		var theirs int64
		if pipe != nil {
			err = errors.Join(err, binary.Write(pipe, binary.LittleEndian, int64(r.Rank+1)), binary.Read(pipe, binary.LittleEndian, &theirs))
		}
		if total += theirs; r.Members[rank].Host == r.Members[r.Rank].Host {
			local++
		}
	}
	fmt.Printf("rank %d of %d, %d here, sum %d\n", r.Rank, len(r.Members), local, total)
	return err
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
