// Package collective has the operations of synchronous data-parallel training: allreduce,
// allgather, broadcast, alltoall, reducescatter, barrier and join, and BytePS's PushPull.
//
// Every process calls [Init], which finds the others from its environment. Each operation
// must then be called by every rank of the group. Calls match by name, so ranks may issue
// asynchronous ones in different orders; calls of one name, or of none, match in their order.
// All ranks get the same bits, run after run.
//
// A call's slices belong to the group until it returns or, if it is asynchronous, until its
// [Handle] is done. If an operation that works in place fails, part of its data may have changed.
//
// When a rank is lost, or the context of a blocking call ends, the group is broken: every call on
// every rank fails with the cause, until [Group.Reform]. [Elastic] does that by itself.
// See docs/collectives.md.
package collective
