package mesh

import "testing"

func TestPrioritiesShareTheWindow(t *testing.T) {
	ls := loads{}
	want := func(priority int, admitted bool) {
		t.Helper()
		if ls.admit(priority, 10, 100) != admitted {
			t.Errorf("under %v, priority %d is admitted: %t", ls, priority, !admitted)
		}
	}
	ls.add(0, 5, 95)
	want(0, false)
	want(1, true)
	ls.add(0, 0, -95)
	ls.add(1, 1, 10)
	want(0, false) // though there is room
	ls.add(1, -1, 10)
	want(0, true)
	ls.add(1, 0, -20)
	if ls.add(0, -5, 0); len(ls) > 0 {
		t.Errorf("%v is left", ls)
	}
}
