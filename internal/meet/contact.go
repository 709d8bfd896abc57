package meet

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/wire"
)

// maxStanding has room for an offer and maxDoubts others, each of MaxRanks.
const maxStanding = 8 << 20

// topic is that of the pipes on which the nodes of a run exchange standings.
func (n *Node) topic() string { return fmt.Sprintf("meet-%016x", n.settings.run) }

// publish has every contact send the node's standing, if that has changed. The caller holds the mutex.
func (n *Node) publish() {
	self := n.meeting.self
	if proto.Equal(self, n.published) {
		return
	}
	self.Version++
	n.published = proto.CloneOf(self)
	close(n.changed)
	n.changed = make(chan struct{})
}

// accept takes every pipe that another node dials.
func (n *Node) accept(pipe *link.Pipe) {
	if pipe.Topic == n.topic() {
		cause := n.converse(n.ctx, pipe)
		n.settings.Log.Debug("a rank hung up", "node", pipe.Node, "cause", cause)
	} else if !n.settings.Reporter.Serve(n.ctx, pipe) {
		n.park(pipe)
	}
}

// call keeps a pipe to a peer until ctx ends, or the peer has died.
func (n *Node) call(ctx context.Context, p *peer) {
	// Only TCP tells a dead node from a slow one, and these few bytes need no shared memory.
	dialer := n.dialer
	dialer.TCPOnly = true
	for pause := time.Millisecond; ; pause = min(2*pause, n.pace.beat) {
		pipe, err := dialer.Pipe(ctx, p.node, n.topic())
		if err == nil {
			err = n.converse(ctx, pipe)
		}
		if ctx.Err() != nil {
			return
		}
		dead := errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, link.ErrReplaced)
		n.mu.Lock()
		p.err, p.dead = err, dead
		n.mu.Unlock()
		if n.wake(); dead {
			return
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

// converse exchanges standings until the pipe breaks or ctx ends.
func (n *Node) converse(ctx context.Context, pipe *link.Pipe) error {
	var speaker sync.WaitGroup
	defer speaker.Wait()
	defer pipe.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	speaker.Go(func() {
		defer pipe.Close()
		defer context.AfterFunc(ctx, func() { pipe.Close() })()
		n.speak(ctx, pipe)
	})

	n.mu.Lock()
	p := n.meeting.connected(pipe.Node)
	n.mu.Unlock()
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.meeting.disconnected(p)
		n.wake()
	}()
	for reader := bufio.NewReader(pipe); ; {
		standing := new(wire.Standing)
		if err := (protodelim.UnmarshalOptions{MaxSize: maxStanding}).UnmarshalFrom(reader, standing); err != nil {
			return err
		}
		if !wellFormed(standing, pipe.Node) {
			return errors.New("its standing is malformed")
		}
		n.mu.Lock()
		p.hear(time.Now(), standing)
		n.mu.Unlock()
		n.wake()
	}
}

func (n *Node) speak(ctx context.Context, pipe *link.Pipe) {
	beat := time.NewTicker(n.pace.beat)
	defer beat.Stop()
	for writer := bufio.NewWriter(pipe); ; {
		n.mu.Lock()
		standing, changed := n.published, n.changed
		n.mu.Unlock()
		// A caller that reaches the port before it has been announced hears from the node a moment later.
		if standing.Node.Addr != "" {
			if _, err := protodelim.MarshalTo(writer, standing); err != nil || writer.Flush() != nil {
				return
			}
		}
		select {
		case <-changed:
		case <-beat.C:
		case <-ctx.Done():
			return
		}
	}
}
