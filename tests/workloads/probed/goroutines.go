// Goroutines whose stacks grow, and that sleep and change threads, inside their calls. Every fourth
// call of mayFail() panics. At the end hangs() waits for the input to end.
package main

import (
	"fmt"
	"io"
	"os"
	"time"
)

//go:noinline
func grow(depth int) int {
	var frame [512]int
	frame[depth] = depth
	if depth == 0 {
		return 0
	}
	return grow(depth-1) + frame[depth*7%len(frame)] + 1
}

//go:noinline
func serve(n int) int {
	time.Sleep(5 * time.Millisecond)
	return grow(9) + n
}

//go:noinline
func mayFail(n int) int {
	if n%4 == 3 {
		panic(n)
	}
	return n
}

//go:noinline
func hangs(sum int) {
	fmt.Println(sum)
	io.ReadAll(os.Stdin)
}

func job(n int, results chan<- int) {
	result := 1000000
	defer func() {
		recover()
		results <- result
	}()
	result = serve(n) + mayFail(n)
}

func main() {
	results, sum := make(chan int), 0
	for n := 0; n < 100; n++ {
		go job(n, results)
	}
	for n := 0; n < 100; n++ {
		sum += <-results
	}
	hangs(sum)
}
