// Package redistest runs throwaway Redis servers on loopback, for tests and
// benchmarks: a primary, its replicas, and Sentinel.
//
// It uses the redis-server on PATH, or the program that CUCKOO_REDIS_SERVER
// names, such as valkey-server.
package redistest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// ErrNotInstalled says how to get the server.
var ErrNotInstalled = errors.New("redis-server was not found: put it on PATH (on Debian: apt-get install redis-server)")

// SentinelName is the name under which a Sentinel knows its primary.
const SentinelName = "primary"

const (
	loopback  = "127.0.0.1"
	startTime = 30 * time.Second
)

// A Server is one process, which stores nothing on disk.
type Server struct {
	Addr string

	dir     string
	args    []string
	process *exec.Cmd // nil while it is down
	exited  chan struct{}
	unwatch func()
}

// Start starts a server. Each setting is a line of redis.conf.
func Start(settings ...string) (*Server, error) {
	return start(nil, append(settings, `save ""`, "repl-diskless-sync-delay 0"))
}

// StartClusterNode starts the only node of a cluster.
func StartClusterNode() (*Server, error) {
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	return Start("cluster-enabled yes", "cluster-port "+port)
}

// Replica starts a server that follows s.
func (s *Server) Replica() (*Server, error) { return Start("replicaof " + s.hostAndPort()) }

// Sentinel starts a lone Sentinel that watches s, and replaces it after a second of silence.
func (s *Server) Sentinel() (*Server, error) {
	return start([]string{"--sentinel"}, []string{
		"sentinel monitor " + SentinelName + " " + s.hostAndPort() + " 1",
		"sentinel down-after-milliseconds " + SentinelName + " 1000",
		"sentinel failover-timeout " + SentinelName + " 5000",
	})
}

func (s *Server) hostAndPort() string { return strings.Replace(s.Addr, ":", " ", 1) }

func start(args, settings []string) (*Server, error) {
	program, err := exec.LookPath(cmp.Or(os.Getenv("CUCKOO_REDIS_SERVER"), "redis-server"))
	if err != nil {
		return nil, ErrNotInstalled
	}
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	s := &Server{Addr: loopback + ":" + port}
	if s.dir, err = os.MkdirTemp("", "redistest"); err != nil {
		return nil, err
	}
	config := filepath.Join(s.dir, "redis.conf")
	s.args = append([]string{program, config}, args...)
	settings = append(settings, "bind "+loopback, "port "+port, "logfile log\n")
	if err = os.WriteFile(config, []byte(strings.Join(settings, "\n")), 0o600); err == nil {
		err = s.Restart()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return "", err
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port, listener.Close()
}

// Restart kills the server, if it is running, and starts it again at its address.
func (s *Server) Restart() error {
	s.Kill()
	log := filepath.Join(s.dir, "log")
	if err := os.WriteFile(log, nil, 0o600); err != nil {
		return err
	}
	process, exited := exec.Command(s.args[0], s.args[1:]...), make(chan struct{})
	process.Dir = s.dir
	if err := process.Start(); err != nil {
		return err
	}
	go func() { _ = process.Wait(); close(exited) }()
	s.process, s.exited, s.unwatch = process, exited, func() {}
	if err := s.killOnExit(); err != nil {
		return err
	}
	return s.awaitReady(log)
}

// killOnExit sees to it that the server and its files do not outlive a process
// that panics or is killed: a shell waits for the end of a pipe from it.
func (s *Server) killOnExit() error {
	const script = `trap '' HUP INT TERM; read -r unwatched || { kill -KILL "$0"; rm -r "$1"; }`
	shell := exec.Command("sh", "-c", script, fmt.Sprint(s.process.Process.Pid), s.dir)
	pipe, err := shell.StdinPipe()
	if err != nil {
		return err
	}
	s.unwatch = func() {
		_, _ = io.WriteString(pipe, "\n")
		_ = shell.Wait()
	}
	return shell.Start()
}

var ready = regexp.MustCompile(`Ready to accept connections|\+monitor master`)

func (s *Server) awaitReady(log string) error {
	for timeout := time.After(startTime); ; {
		select {
		case <-time.After(2 * time.Millisecond):
			if text, _ := os.ReadFile(log); ready.Match(text) {
				return nil
			}
			continue
		case <-s.exited:
		case <-timeout:
		}
		text, _ := os.ReadFile(log)
		return fmt.Errorf("%s did not start:\n%s", s.args[0], text)
	}
}

// Kill ends the server at once, as a crash does.
func (s *Server) Kill() {
	if s.process == nil {
		return
	}
	s.unwatch()
	_ = s.process.Process.Kill()
	<-s.exited
	s.process = nil
}

// Pause stops or resumes the server. While it is stopped, its connections stay open.
func (s *Server) Pause(paused bool) error { return Pause(s.process.Process, paused) }

// Pause stops or resumes a process.
func Pause(process *os.Process, paused bool) error {
	signal := "CONT"
	if paused {
		signal = "STOP"
	}
	return exec.Command("sh", "-c", `kill -s "$0" "$1"`, signal, fmt.Sprint(process.Pid)).Run()
}

// Close kills the server and removes its files.
func (s *Server) Close() error {
	s.Kill()
	return os.RemoveAll(s.dir)
}

// Client returns a new client of s, and closes it when the test ends.
func (s *Server) Client(tb testing.TB) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.Addr})
	tb.Cleanup(func() { _ = client.Close() })
	return client
}

// New is Start for a test, which closes the server.
func New(tb testing.TB, settings ...string) *Server {
	tb.Helper()
	return ForTest(tb, func() (*Server, error) { return Start(settings...) })
}

// ForTest starts a server, such as a Replica, and closes it when the test ends.
// Without redis-server the test is skipped, or fails if CUCKOO_REQUIRE_REDIS is set.
func ForTest(tb testing.TB, start func() (*Server, error)) *Server {
	tb.Helper()
	s, err := start()
	switch {
	case errors.Is(err, ErrNotInstalled) && os.Getenv("CUCKOO_REQUIRE_REDIS") == "":
		tb.Skip(err)
	case err != nil:
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := s.Close(); err != nil {
			tb.Error(err)
		}
	})
	return s
}
