package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"strings"
	"time"
)

const (
	timerCommandName = "ttl-timer"
	// timerVariable makes Main run the timer whatever os.Args holds. A program that sets os.Args before it calls Main
	// would otherwise run `create` again.
	timerVariable = "OPERATOR_CHAOS_TTL_TIMER"
	// timerReady is the line with which a timer accepts its order. Any other line says why it cannot.
	timerReady = "operator-chaos: the timer is ready"
	// timerStartLimit leaves room for a person to log in, since the timer runs the kubeconfig's exec plugin again.
	timerStartLimit = 5 * time.Minute
)

// timerOrder is what `create` tells a timer. It goes through standard input, because it holds credentials.
type timerOrder struct {
	UID        string    `json:"uid"`
	ExpiresAt  time.Time `json:"expiresAt"`
	Connection handover  `json:"connection"`
}

// timerProcess is a timer as the `create` that started it sees it.
type timerProcess struct {
	pid    int
	exited chan struct{}
}

// startTimer starts this program again as a timer that outlives this process, and waits until it is ready.
func startTimer(ctx context.Context, order timerOrder) (*timerProcess, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(program, timerCommandName)
	// A program may choose what it is by the name that it was called with.
	cmd.Args[0] = os.Args[0]
	cmd.Env = append(os.Environ(), timerVariable+"=1")
	detach(cmd)
	// This pipe stays open, so that the timer can tell when this process is gone.
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	// If the timer does not read its order, it gives no answer either.
	go func() { _ = json.NewEncoder(input).Encode(order) }()
	ctx, cancel := context.WithTimeout(ctx, timerStartLimit)
	defer cancel()
	answer := "it gave no answer"
	for lines := bufio.NewScanner(cancelableReader{ctx, output}); answer != timerReady && lines.Scan(); {
		answer = strings.TrimSpace(lines.Text())
	}
	if answer != timerReady {
		_ = cmd.Process.Kill() // It may have exited already.
		_ = cmd.Wait()
		return nil, errors.New(answer)
	}
	process := &timerProcess{cmd.Process.Pid, make(chan struct{})}
	go func() {
		defer close(process.exited)
		_ = cmd.Wait()
	}()
	return process, nil
}

func (p *timerProcess) isRunning() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}
