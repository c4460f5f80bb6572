//go:build !race

package budget

// slowdown is 1 without the race detector.
const slowdown = 1
