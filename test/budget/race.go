//go:build race

package budget

// slowdown allows for the CPU time that the race detector takes.
const slowdown = 20
