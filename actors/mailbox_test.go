package actors

import (
	"slices"
	"testing"
)

type invoker func(message any)

func (f invoker) InvokeSystemMessage(message any) { f(message) }
func (f invoker) InvokeUserMessage(message any)   { f(message) }
func (invoker) EscalateFailure(reason, _ any)     { panic(reason) }

func TestABacklogDoesNotHoldItsSenderCaptive(t *testing.T) {
	m, release, got := &inlineMailbox{budget: 1}, make(chan struct{}), make(chan any, 3)
	m.invoker = invoker(func(message any) {
		if message == 1 {
			m.PostUserMessage(2)
			m.PostUserMessage(3)
		} else {
			<-release
		}
		got <- message
	})
	m.PostUserMessage(1) // which would never return if it delivered the backlog
	close(release)
	if order := []any{<-got, <-got, <-got}; !slices.Equal(order, []any{1, 2, 3}) {
		t.Fatal("delivered in the order", order)
	}
}
