package meet

import (
	"cmp"
	"os"
	"strconv"
	"strings"
)

// environment reads variables, and keeps the first complaint about one.
type environment struct {
	lookup func(name string) string
	// hostsFile is where Kubernetes writes a pod's full name.
	hostsFile string
	err       error
}

func systemEnvironment() *environment {
	return &environment{lookup: os.Getenv, hostsFile: "/etc/hosts"}
}

func (e *environment) get(name string) string { return strings.TrimSpace(e.lookup(name)) }
func (e *environment) has(name string) bool   { return e.get(name) != "" }

func (e *environment) complain(format string, args ...any) {
	e.err = cmp.Or(e.err, invalid(format, args...))
}

// number returns 0 for a variable that is not set.
func (e *environment) number(name string, least, most int) int {
	if !e.has(name) {
		return 0
	}
	n, err := strconv.Atoi(e.get(name))
	if err != nil || n < least || n > most {
		e.complain("%s is %q; want a number from %d to %d", name, e.get(name), least, most)
		return least
	}
	return n
}

func (e *environment) flag(name string) bool {
	on, err := strconv.ParseBool(cmp.Or(e.get(name), "0"))
	if err != nil {
		e.complain("%s is %q; want 1 or 0", name, e.get(name))
	}
	return on
}
