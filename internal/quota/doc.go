// Package quota counts a shard's memory against its limit.
package quota
