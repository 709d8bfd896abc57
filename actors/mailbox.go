package actors

import (
	"math"
	"slices"
	"sync"

	"github.com/asynkron/protoactor-go/actor"
)

// inline runs an actor on the goroutine that sends to it, such as the one that has
// just read a payload. That saves a wake-up, and finds the payload in the core's cache.
// After so many messages the backlog gets a goroutine of its own, so that a busy actor holds nobody captive.
func inline(messages int) actor.PropsOption {
	return actor.WithMailbox(func() actor.Mailbox { return &inlineMailbox{budget: messages} })
}

// inlineMailbox is Proto.Actor's mailbox under its synchronized dispatcher, with a
// budget, and without the allocation that those make for every message to an idle actor.
type inlineMailbox struct {
	invoker actor.MessageInvoker
	budget  int

	mu                 sync.Mutex
	system, user       fifo
	running, suspended bool
}

type fifo struct {
	messages []any
	next     int
}

func (q *fifo) pop() (message any, ok bool) {
	if q.next == len(q.messages) {
		return nil, false
	}
	message = q.messages[q.next]
	if q.next++; 2*q.next >= len(q.messages) {
		q.messages, q.next = slices.Delete(q.messages, 0, q.next), 0
	}
	return message, true
}

func (m *inlineMailbox) RegisterHandlers(invoker actor.MessageInvoker, _ actor.Dispatcher) {
	m.invoker = invoker
}
func (m *inlineMailbox) Start()                        {}
func (m *inlineMailbox) PostUserMessage(message any)   { m.post(&m.user, message) }
func (m *inlineMailbox) PostSystemMessage(message any) { m.post(&m.system, message) }

func (m *inlineMailbox) UserMessageCount() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.user.messages) - m.user.next
}

func (m *inlineMailbox) post(q *fifo, message any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if q.messages = append(q.messages, message); !m.running {
		m.running = true
		m.run(m.budget)
	}
}

// run delivers messages until there are none, or passes that on when its budget is spent.
func (m *inlineMailbox) run(budget int) {
	for {
		message, system := m.system.pop()
		switch {
		case system:
		case m.suspended || len(m.user.messages) == 0:
			m.running = false
			return
		case budget == 0:
			go m.drain()
			return
		default:
			message, _ = m.user.pop()
			budget--
		}
		m.deliver(message, system)
	}
}

func (m *inlineMailbox) drain() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.run(math.MaxInt)
}

// deliver runs the actor with the lock released.
func (m *inlineMailbox) deliver(message any, system bool) {
	switch message.(type) {
	case *actor.SuspendMailbox:
		m.suspended = true
		return
	case *actor.ResumeMailbox:
		m.suspended = false
		return
	}
	m.mu.Unlock()
	defer m.mu.Lock()
	defer func() {
		if reason := recover(); reason != nil {
			m.invoker.EscalateFailure(reason, message)
		}
	}()
	if system {
		m.invoker.InvokeSystemMessage(message)
	} else {
		m.invoker.InvokeUserMessage(message)
	}
}
