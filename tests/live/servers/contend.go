// Rests until a line of input comes. Six goroutines then queue for a mutex, whose holder waits for
// a file lock that it never gets.
package main

import (
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"
)

var mutex sync.Mutex

//go:noinline
func holdMutex(path string) {
	mutex.Lock()
	for {
		if file, err := os.Create(path); err == nil {
			defer file.Close()
			syscall.Flock(int(file.Fd()), syscall.LOCK_EX)
		}
	}
}

func main() {
	fmt.Println("ready")
	fmt.Scanln()
	for i := 0; i < 6; i++ {
		go holdMutex(os.Args[1])
	}
	time.Sleep(time.Hour)
}
