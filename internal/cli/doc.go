// Package cli is the braid command: flags, signals, what the user sees, and how the parts of a
// training job start, report and finish.
package cli
