// Package retention gets data out of the lake. All of it is built from three
// steps: commit a version without some rows; expire versions, which queues the
// files that no other version sees; sweep the queue.
//
// Each operation makes a plan and then applies it. A dry run is the same plan,
// left unapplied.
package retention
