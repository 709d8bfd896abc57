// Command braid runs parameter shards, trains models through them, and launches the ranks of your own programs.
package main
