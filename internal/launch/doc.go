// Package launch runs processes on this machine, and sees that none outlives the launcher.
//
// Run launches a job's shards and trainers as processes of this binary, and Self is a child's side of it.
// A child reports through JSON lines on its standard output. It ignores SIGINT and SIGTERM, so that a Ctrl-C
// to the whole process group cannot end a shard before the trainers have flushed, and obeys its standard
// input instead: a byte there is an order, to stop training or to be the one that saves,
// and the end of it means that the launcher is gone.
//
// RunRanks launches copies of a user's command, beside such shards. A command knows nothing of all that, so each
// copy runs under a keeper: this binary again, in Keep, which passes signals on and ends what the command leaves.
package launch
