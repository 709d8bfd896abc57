// Package update owns the arithmetic of rules: it turns an optim.Rule into its checked wire
// form, and applies, schedules and clips by that form.
//
// Applying gives the same bits on every CPU. The layout of a rule's state is stored in
// checkpoints and described in docs/rules.md.
package update
