// Spins in a leaf with no frame, reads the clock through the vDSO, and keeps the collector busy.
// With "grow" after the duration, it starts goroutines that outgrow their stacks instead.
package main

import (
	"os"
	"time"
)

var sink []*[64]int

//go:noinline
func leaf(rounds int) (sum int) {
	for i := 0; i < rounds; i++ {
		sum += i ^ sum>>3
	}
	return sum
}

//go:noinline
func middle() int {
	return leaf(300000) + 1
}

//go:noinline
func allocate() {
	sink = nil
	for i := 0; i < 1000; i++ {
		sink = append(sink, new([64]int))
	}
}

//go:noinline
func clock() {
	for i := 0; i < 3000; i++ {
		time.Now()
	}
}

//go:noinline
func recurse(depth int) byte {
	var frame [8192]byte
	frame[depth] = byte(depth)
	if depth > 0 {
		frame[0] = recurse(depth - 1)
	}
	return frame[depth/2]
}

//go:noinline
func grower(done chan byte) {
	done <- recurse(40)
}

func grow(length time.Duration) {
	done := make(chan byte)
	for start := time.Now(); time.Since(start) < length; <-done {
		go grower(done)
	}
}

func main() {
	length, err := time.ParseDuration(os.Args[1])
	if err != nil {
		panic(err)
	}
	if len(os.Args) > 2 {
		grow(length)
		return
	}
	for start := time.Now(); time.Since(start) < length; {
		middle()
		allocate()
		clock()
	}
}
