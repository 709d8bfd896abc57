// Package meet owns how the ranks of a collective group find each other, and end up with
// one pipe between every two.
//
// Whatever started the ranks is reduced to gossip seeds (launcher.go, discovery.go). Each
// rank then exchanges its standing with those that may lead (contact.go), and applies to the
// most senior (meeting.go). That one offers a roster (lead.go, elastic.go), all dial all
// (mesh.go), and the roster holds once everybody has reported its pipes.
//
// The decisions are in type meeting, which has no clock and does no I/O.
package meet
