// Package protocol holds braid's rules as plain types with no I/O and no clock:
// the sentinel errors, the ledger, the exactly-once check and the layout of variables.
package protocol
